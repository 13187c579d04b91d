import { hasCode, messageOf, SpotcheckError } from "../../base/errors.ts";
import type { JobDescription } from "../aws/follow-job.ts";
import { isThrottling } from "../aws/transient-errors.ts";

/** AWS would not run the job just now, through no fault of the job. Another region or a later try may. */
export class UnavailableError extends SpotcheckError {
  /** Set when the job uses a scarce instance type, and the settings let that skip a test. */
  skipReason?: string;
}

export class NoCapacityError extends UnavailableError {}
export class QuotaExceededError extends UnavailableError {}
export class ThrottledError extends UnavailableError {}

/** An error from launching, as one of the three types if it is one. */
export function classified(error: unknown): unknown {
  if (hasCode(error, "ResourceLimitExceeded")) return new QuotaExceededError(messageOf(error), { cause: error });
  const throttled = isThrottling(error) || isThrottling((error as Error | undefined)?.cause);
  return throttled && !(error instanceof UnavailableError)
    ? new ThrottledError(messageOf(error), { cause: error })
    : error;
}

/** Judged by the start of the reason, because a script's own output can hold any word. */
export function lackedCapacity({
  FailureReason,
  SecondaryStatus,
  SecondaryStatusTransitions = [],
}: JobDescription): string | undefined {
  if (FailureReason?.startsWith("CapacityError")) return FailureReason;
  const beforeStop = SecondaryStatusTransitions.findLast(
    ({ Status }) => Status !== "Stopping" && Status !== SecondaryStatus,
  );
  if (SecondaryStatus === "MaxWaitTimeExceeded" && isWaiting(beforeStop, true))
    return "No spot instances came within MaxWaitTimeInSeconds.";
}

/**
 * A spot job waits for its instances in `Starting`. So may any other, which only the message shows. A job stays in
 * `Starting` or `Pending` while the instances that it has got are prepared, and again only the message tells.
 */
export function isWaiting(phase: { Status?: string; StatusMessage?: string } = {}, spot = false): boolean {
  const { Status: status, StatusMessage: message = "" } = phase;
  if (/preparing the instances/i.test(message)) return false;
  if (status === "Starting") return spot || /capacity/i.test(message);
  return status === "Pending" || (spot && status === "Interrupted");
}
