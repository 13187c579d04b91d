import { parse } from "node:path";
import { z } from "zod";
import { uniqueJobName } from "../aws/job-names.ts";
import type { AwsRegion } from "../aws/region.ts";
import { trainingRequest } from "../aws/training-request.ts";
import { submitCode } from "../aws/uploads.ts";
import { checkFaultsFired } from "../checkers/faults-fired.ts";
import type { HistoryEvent } from "../history/events.ts";
import { FaultNotFiredError, InputError } from "../job/errors.ts";
import { faultSchema, isSpotInterruption, isWorkerFault } from "../job/faults.ts";
import { partitionOf } from "../job/regions.ts";
import {
  type Channel,
  type EstimatorOptions,
  type Inputs,
  inputsSchema,
  type TrainingJob,
  trainingJobSchema,
} from "../job/training-job.ts";
import { validate } from "../job/validate.ts";
import { after } from "../settings/clock.ts";
import type { Settings } from "../settings/settings.ts";
import { joinUri } from "../storage/locations.ts";
import { JobFailedError, JobTimeoutError, type Run } from "./run.ts";
import { runOnSageMaker } from "./sagemaker.ts";
import type { Site } from "./site.ts";

const fitSchema = z.strictObject({
  faults: z.array(faultSchema).default([]),
  /** After this long the job is stopped and `fit` throws. 40 minutes by default. */
  timeoutSeconds: z.number().positive().optional(),
  /** Aborting stops the job. */
  signal: z.instanceof(AbortSignal).optional(),
  /** Called for each status, line of output and step as it arrives. */
  onEvent: z.custom<(event: HistoryEvent) => void>((value) => typeof value === "function").optional(),
});

export type FitOptions = z.input<typeof fitSchema>;

export interface Estimator {
  /** Runs the job to its end. Throws `JobFailedError` unless it completes, and throws if a fault never fired. */
  fit(inputs?: Inputs, options?: FitOptions): Promise<Run>;
}

export function createEstimator(options: EstimatorOptions, site: Site): Estimator {
  const job = validate(trainingJobSchema, options, "these estimator options");
  return {
    fit: (inputs = {}, fitOptions = {}) => site.track((closing) => fit(job, inputs, fitOptions, site, closing)),
  };
}

async function fit(
  job: TrainingJob,
  inputs: Inputs,
  options: FitOptions,
  site: Site,
  closing: AbortSignal,
): Promise<Run> {
  const [{ settings }, venue] = [site, await site.venue()];
  const channels = validate(inputsSchema, inputs, "these inputs");
  const {
    faults,
    onEvent,
    signal,
    timeoutSeconds = settings.timeoutSeconds,
  } = validate(fitSchema, options, "these fit options");
  if (faults.some(isWorkerFault))
    throw new InputError("Worker faults strike inside `report`, so they need a trainer, not an estimator.");
  if (faults.some(isSpotInterruption) && !job.spot)
    throw new InputError("Only a spot job can be interrupted. Give the estimator `spot: true`.");

  const request = await prepareRequest(job, channels, settings, venue.aws);
  const timeout = new AbortController();
  const cancelTimeout = after(site.clock, timeoutSeconds * 1000, () =>
    timeout.abort(
      new JobTimeoutError(
        `${request.TrainingJobName} did not end within ${timeoutSeconds} s, and was told to stop. Raise timeoutSeconds if it needs longer.`,
      ),
    ),
  );
  const anyAbort = AbortSignal.any([closing, timeout.signal, ...(signal ? [signal] : [])]);
  const run = await runOnSageMaker(request, site, venue, { faults, onEvent, signal: anyAbort }).finally(cancelTimeout);

  const evidence = `Evidence: ${run.history.path}`;
  if (run.status !== "Completed") {
    const reason = run.description.FailureReason ?? run.description.SecondaryStatus;
    const lastLines = run.logs.slice(-15).map((line) => `  ${line.slice(0, 300)}\n`);
    throw new JobFailedError(
      `${run.name} ended ${run.status}: ${reason}\n${lastLines.length ? "Last output:\n" : ""}${lastLines.join("")}${evidence}`,
      run,
    );
  }
  const fired = checkFaultsFired(run.history);
  if (fired.outcome !== "pass") throw new FaultNotFiredError(`${fired.message}\n${evidence}`);
  return run;
}

export async function prepareRequest(
  job: TrainingJob,
  inputs: Record<string, Channel>,
  settings: Settings,
  aws: AwsRegion,
) {
  const name = job.request.TrainingJobName ?? uniqueJobName(job.baseName ?? parse(job.entryPoint).name);
  const outputUri = job.outputUri ?? `s3://${await aws.defaultBucket()}/`;
  const standInImage = async () =>
    `${await aws.account()}.dkr.ecr.${aws.name}.${partitionOf(aws.name).suffix}/pytorch-training:latest`;
  return trainingRequest(job, {
    name,
    inputs,
    outputUri,
    region: aws.name,
    image: job.image ?? settings.image ?? (await standInImage()),
    roleArn: await aws.roleArn(job.role ?? settings.role),
    instanceType: job.instanceType ?? settings.instanceType,
    code: await submitCode(job, await aws.storage(joinUri(job.codeUri ?? outputUri, name, "source"))),
    checkpointUri: job.checkpointUri ?? (job.spot ? joinUri(outputUri, name, "checkpoints") : undefined),
  });
}
