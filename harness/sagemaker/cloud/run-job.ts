import { once } from "node:events";
import { after } from "../../base/clock.ts";
import { InputError, messageOf } from "../../base/errors.ts";
import { instanceTypesOf, isAccelerated } from "../contract/instance-types.ts";
import { unmatchedMetrics } from "../contract/request-warnings.ts";
import { type ArmedFaults, FaultTrigger } from "./fault-trigger.ts";
import { type AttemptEnd, ClientError, JobAttempt } from "./job-attempt.ts";
import type { JobRecord } from "./job-record.ts";
import type { Platform } from "./platform.ts";

const NO_CAPACITY =
  "CapacityError: Unable to provision requested ML compute capacity. Please retry using a different ML instance type.";

/** Takes a job from `Starting` to its last status, through its retries and any number of spot restarts. Never rejects. */
export async function runJob(job: JobRecord, armed: ArmedFaults, platform: Platform): Promise<void> {
  const { MaxRuntimeInSeconds, MaxWaitTimeInSeconds } = job.request.StoppingCondition;
  const stopAfter = (seconds: number, stop: () => void) => after(platform.clock, seconds * 1000, stop);
  const cancelWaitLimit =
    MaxWaitTimeInSeconds && stopAfter(MaxWaitTimeInSeconds, () => job.stop("MaxWaitTimeExceeded"));
  let cancelRuntimeLimit: (() => void) | undefined;
  // The runtime begins with the first instances, and spans all attempts.
  const onInstances = () => {
    cancelRuntimeLimit ??= stopAfter(MaxRuntimeInSeconds, () => job.isPending || job.stop("MaxRuntimeExceeded"));
  };
  const failureReason = await runAttempts(job, new FaultTrigger(armed, platform.clock), platform, onInstances);
  if (cancelWaitLimit) cancelWaitLimit();
  cancelRuntimeLimit?.();
  const isCompleted = !failureReason && !job.stopCause;
  if (isCompleted) for (const warning of unmatchedMetrics(job.description())) job.warn(warning);
  if (!platform.closing.aborted) await platform.beforeEnd?.(job, isCompleted);
  job.end(failureReason);
}

/** Returns why the job failed, if it did. */
async function runAttempts(
  job: JobRecord,
  trigger: FaultTrigger,
  platform: Platform,
  onInstances: () => void,
): Promise<string | undefined> {
  const { warmPools } = platform;
  let retriesLeft = job.request.RetryStrategy?.MaximumRetryAttempts ?? 0;
  for (let number = 1; !job.stopRequested.aborted; number++) {
    job.enter("Starting");
    const reused = warmPools.reuse(job);
    if (!reused && !(await provision(job, platform))) return job.stopRequested.aborted ? undefined : NO_CAPACITY;
    onInstances();
    const pool = reused ?? warmPools.create(job);
    const create = () => new JobAttempt(job, number, trigger, platform, pool);
    const { interrupted, hostLost, failureReason } = await runAttempt(create, platform);
    if (pool) warmPools.release(job, pool, !hostLost);
    if (interrupted) job.enter("Interrupted");
    else if (!hostLost || retriesLeft-- === 0) return failureReason;
  }
}

/** A fault of this machine ends the job, whose launcher is not told that the job was to blame. */
async function runAttempt(create: () => JobAttempt, { machineFaults }: Platform): Promise<AttemptEnd> {
  const fault = machineFaults.watch();
  let end: AttemptEnd;
  try {
    end = await create().run();
  } catch (error) {
    const byClient = error instanceof ClientError || error instanceof InputError;
    if (byClient) machineFaults.checkError(error);
    else machineFaults.internal(error);
    end = { failureReason: `${byClient ? "ClientError" : "InternalServerError"}: ${messageOf(error)}` };
  }
  return fault() ? { failureReason: `InternalServerError: ${fault()}` } : end;
}

/** Says whether the job got its instances. */
async function provision(job: JobRecord, { scenarioPlayer }: Platform): Promise<boolean> {
  const shortage = scenarioPlayer.shortage(job);
  const { waitingSeconds, preparingSeconds } = scenarioPlayer.delays;
  const queues = waitingSeconds && instanceTypesOf(job.request.ResourceConfig).some(isAccelerated);
  if (shortage === "starting") job.setStage("retrying");
  else if (shortage === "pending" || queues) job.enter("Pending");
  await job.linger(waitingSeconds);
  if (shortage === "fail" || job.stopRequested.aborted) return false;
  if (shortage) await once(job.stopRequested, "abort");
  job.setStage("preparing");
  await job.linger(preparingSeconds);
  return !job.stopRequested.aborted;
}
