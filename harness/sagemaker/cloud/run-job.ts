import { once } from "node:events";
import { after } from "../../base/clock.ts";
import { InputError, messageOf } from "../../base/errors.ts";
import { instanceTypesOf, isAccelerated } from "../contract/instance-types.ts";
import { unmatchedMetrics } from "../contract/request-warnings.ts";
import { Attempt, type AttemptEnd, ClientError } from "./attempt.ts";
import { type ArmedFaults, FaultTrigger } from "./fault-trigger.ts";
import { type JobRecord, NO_INSTANCES_YET, PREPARING } from "./job-record.ts";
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
  if (!failureReason && !job.stopCause) for (const warning of unmatchedMetrics(job.description())) job.warn(warning);
  job.end(failureReason);
  if (cancelWaitLimit) cancelWaitLimit();
  cancelRuntimeLimit?.();
}

const isPlatformFault = (failureReason = "") => failureReason.startsWith("InternalServerError");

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
    const { interrupted, failureReason } = await runAttempt(() => new Attempt(job, number, trigger, platform, pool));
    if (pool) warmPools.release(job, pool, !isPlatformFault(failureReason));
    if (interrupted) job.enter("Interrupted");
    else if (!isPlatformFault(failureReason) || retriesLeft-- === 0) return failureReason;
  }
}

async function runAttempt(create: () => Attempt): Promise<AttemptEnd> {
  try {
    return await create().run();
  } catch (error) {
    const byClient = error instanceof ClientError || error instanceof InputError;
    return { failureReason: `${byClient ? "ClientError" : "InternalServerError"}: ${messageOf(error)}` };
  }
}

/** Says whether the job got its instances. */
async function provision(job: JobRecord, { scenarioPlayer }: Platform): Promise<boolean> {
  const shortage = scenarioPlayer.shortage(job);
  const { waitingSeconds, preparingSeconds } = scenarioPlayer.delays;
  const queues = waitingSeconds && instanceTypesOf(job.request.ResourceConfig).some(isAccelerated);
  if (shortage === "starting") job.say(NO_INSTANCES_YET);
  else if (shortage === "pending" || queues) job.enter("Pending");
  await job.linger(waitingSeconds);
  if (shortage === "fail" || job.stopRequested.aborted) return false;
  if (shortage) await once(job.stopRequested, "abort");
  job.say(PREPARING);
  await job.linger(preparingSeconds);
  return !job.stopRequested.aborted;
}
