import pRetry from "p-retry";
import { type Clock, systemClock } from "./clock.ts";

export interface RetryPolicy {
  /** How many tries may follow the first. */
  retries: number;
  /** Whether another try could end differently. */
  when(error: unknown): boolean;
  /** The pause after this many failed tries. */
  pauseMs(failures: number): number;
  clock?: Clock;
  /** Cuts a pause short, and its reason is then thrown. */
  signal?: AbortSignal;
}

/** Throws the last try's error. `work` is told which try it is, counting from 1. */
export function retrying<T>(work: (attempt: number) => Promise<T>, policy: RetryPolicy): Promise<T> {
  const { retries, when, pauseMs, clock = systemClock, signal } = policy;
  // p-retry's own timers are real ones, so the pauses run on the clock instead.
  return pRetry(work, {
    retries,
    minTimeout: 0,
    async shouldRetry({ error, attemptNumber }) {
      if (!when(error)) return false;
      await clock.sleep(pauseMs(attemptNumber), signal);
      return true;
    },
  });
}

/** Pauses that start at `firstMs` and double, up to eight times that. */
export function doubling(firstMs: number): RetryPolicy["pauseMs"] {
  return (failures) => firstMs * Math.min(2 ** (failures - 1), 8);
}
