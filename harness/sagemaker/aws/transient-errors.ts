import type { Clock } from "../../base/clock.ts";
import { hasCode, metadataOf } from "../../base/errors.ts";
import { doubling, retrying } from "../../base/retry.ts";

export const isThrottling = (error: unknown): boolean =>
  hasCode(error, "ThrottlingException", "Throttling", "TooManyRequestsException", "SlowDown", "RequestLimitExceeded");

/** Throttling, a server's fault, or a request that got no answer. */
export function isTransient(error: unknown): boolean {
  const metadata = metadataOf(error);
  return isThrottling(error) || (metadata !== undefined && (metadata.httpStatusCode ?? 500) >= 500);
}

export interface Polling {
  clock: Clock;
  pollMs: number;
  /** With a signal it tries until that aborts, and without one eight more times. */
  signal?: AbortSignal;
}

/** For calls about a job that is running, where giving up after the SDK's three tries would abandon it. */
export function retryingTransient<T>(call: () => Promise<T>, { clock, pollMs, signal }: Polling): Promise<T> {
  return retrying(call, {
    retries: signal ? Infinity : 8,
    when: isTransient,
    pauseMs: doubling(pollMs),
    clock,
    signal,
  });
}
