// AWS cannot be asked to break a job. The one thing that can be done from outside is to stop it and start another.
import type { CreateTrainingJobRequest } from "@aws-sdk/client-sagemaker";
import { FaultUnavailableError } from "../../base/errors.ts";
import type { JobFault } from "../../model/faults.ts";

export const HOST_FAILURE_STOOD_IN =
  "AWS cannot be asked to lose a host, so the job was stopped and another started on its checkpoints, as a retry would. No host saw another die: only the local cloud shows what they do then.";

/** Throws for a fault that a stop and a new job do not stand in for. */
export function requireStandIns(faults: JobFault[], { RetryStrategy }: CreateTrainingJobRequest): void {
  const failures = faults.filter(({ kind }) => kind === "host-failure").length;
  if (failures > (RetryStrategy?.MaximumRetryAttempts ?? 0))
    throw new FaultUnavailableError(
      "AWS cannot be asked to lose a host. A stop and a new job stand in only for a loss that maxRetries would retry.",
    );
  for (const fault of faults) {
    if (fault.kind === "host-kill" || fault.kind === "host-hang")
      throw new FaultUnavailableError("AWS cannot be asked to kill or freeze the program on one host of a job.");
    if (fault.kind === "spot-interruption" && fault.unsynced === "lose")
      throw new FaultUnavailableError("AWS cannot be asked to lose the checkpoint files that it has not synced.");
  }
}
