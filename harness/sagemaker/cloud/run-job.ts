import { once } from "node:events";
import { after } from "../../base/clock.ts";
import { InputError, messageOf } from "../../base/errors.ts";
import { Attempt, ClientError, type Interruptions } from "./attempt.ts";
import type { JobRecord } from "./job-record.ts";
import type { Platform } from "./platform.ts";

const NO_CAPACITY =
  "CapacityError: Unable to provision requested ML compute capacity. Please retry using a different ML instance type.";

/** Takes a job from `Starting` to its last status, through any number of spot restarts. Never rejects. */
export async function runJob(job: JobRecord, { faults, metrics }: Interruptions, platform: Platform): Promise<void> {
  const { MaxRuntimeInSeconds, MaxWaitTimeInSeconds } = job.request.StoppingCondition;
  const timers = [
    after(platform.clock, MaxRuntimeInSeconds * 1000, () => job.isPending || job.stop("MaxRuntimeExceeded")),
  ];
  if (MaxWaitTimeInSeconds)
    timers.push(after(platform.clock, MaxWaitTimeInSeconds * 1000, () => job.stop("MaxWaitTimeExceeded")));
  try {
    job.end(await runAttempts(job, { faults: [...faults], metrics }, platform));
  } catch (error) {
    const byClient = error instanceof ClientError || error instanceof InputError;
    job.end(`${byClient ? "ClientError" : "InternalServerError"}: ${messageOf(error)}`);
  } finally {
    for (const cancel of timers) cancel();
  }
}

async function runAttempts(job: JobRecord, armed: Interruptions, platform: Platform): Promise<string | undefined> {
  for (let number = 1; !job.stopRequested.aborted; number++) {
    job.enter("Starting");
    const shortage = platform.scenarioPlayer.shortage(job);
    if (shortage === "fail") return NO_CAPACITY;
    if (shortage) {
      if (shortage === "pending") job.enter("Pending");
      else job.waitInStarting();
      await once(job.stopRequested, "abort");
      return undefined;
    }
    const end = await new Attempt(job, number, armed, platform).run();
    if (!end.interrupted) return end.failureReason;
    job.enter("Interrupted");
  }
}
