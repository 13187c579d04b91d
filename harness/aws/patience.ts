import pRetry from "p-retry";
import { hasCode } from "../job/errors.ts";
import type { Clock } from "../settings/clock.ts";

export const isThrottling = (error: unknown): boolean =>
  hasCode(error, "ThrottlingException", "Throttling", "TooManyRequestsException", "SlowDown", "RequestLimitExceeded");

export const metadataOf = (error: unknown): { httpStatusCode?: number; attempts?: number } | undefined =>
  (error as { $metadata?: object } | undefined)?.$metadata;

/** Throttling, a server's fault, or a request that got no answer. */
export function isTransient(error: unknown): boolean {
  const metadata = metadataOf(error);
  return isThrottling(error) || (metadata !== undefined && (metadata.httpStatusCode ?? 500) >= 500);
}

export interface Patience {
  clock: Clock;
  pollMs: number;
  /** With a signal it tries until that aborts, and without one eight more times. */
  signal?: AbortSignal;
}

/** For calls about a job that is running, where giving up after the SDK's three tries would abandon it. */
export function patiently<T>(call: () => Promise<T>, { clock, pollMs, signal }: Patience): Promise<T> {
  return pRetry(call, {
    retries: signal ? Infinity : 8,
    minTimeout: 0,
    async shouldRetry({ error, attemptNumber }) {
      if (isTransient(error)) await clock.sleep(pollMs * Math.min(2 ** (attemptNumber - 1), 8), signal);
      return isTransient(error);
    },
  });
}
