import type { Clock } from "../base/clock.ts";
import { FencedError, InputError, StorageError } from "../base/errors.ts";
import { doubling } from "../base/retry.ts";

export interface Retries {
  maxFailures: number | "unlimited";
  clock: Clock;
  signal: AbortSignal;
  onFailure(attempt: number, cause: unknown): void;
}

export interface Ending {
  attempts: number;
  /** Boxed, because a callback can throw anything, `undefined` included. */
  failure?: { cause: unknown };
}

// A store that is down fails each attempt at once, and would use the retries up before it was back.
const pauseForStorage = doubling(250);

/** Not `retrying`: p-retry gives up on a `TypeError`, and here that may be a callback's, which counts like any other. */
export async function retryAttempts(attempt: (number: number) => Promise<void>, retries: Retries): Promise<Ending> {
  const { maxFailures, clock, signal } = retries;
  const allowed = maxFailures === "unlimited" ? Infinity : maxFailures;
  for (let attempts = 1; ; attempts++) {
    try {
      await attempt(attempts);
      return { attempts };
    } catch (cause) {
      signal.throwIfAborted();
      retries.onFailure(attempts, cause);
      // Another try would meet the same fence, or the same mistake.
      const isFinal = attempts > allowed || cause instanceof FencedError || cause instanceof InputError;
      if (isFinal) return { attempts, failure: { cause } };
      if (cause instanceof StorageError) await clock.sleep(pauseForStorage(attempts), signal);
    }
  }
}
