import { randomUUID } from "node:crypto";
import { parse } from "node:path";
import { z } from "zod";
import { FaultNotFiredError, InputError } from "../../base/errors.ts";
import type { Accepts } from "../../base/schema-types.ts";
import { secretsIn, secretsOfCommand, secretsOfDotenv } from "../../base/secrets.ts";
import { validate } from "../../base/validate.ts";
import type { HistoryEvent } from "../../history/events.ts";
import { patternReader } from "../../history/reader/pattern.ts";
import { checkFaultsFired } from "../../judge/faults-fired.ts";
import { type Fault, faultSchema, isHostFault, isSpotInterruption, isWorkerFault } from "../../model/faults.ts";
import type { Settings } from "../../model/settings.ts";
import {
  type Channel,
  type EstimatorOptions,
  type Inputs,
  inputsSchema,
  mayRestart,
  type TrainingJob,
  trainingJobSchema,
} from "../../model/training-job.ts";
import { joinUri } from "../../storage/locations.ts";
import type { Storage } from "../../storage/storage.ts";
import { defaultImage } from "../aws/aws-images.ts";
import { uniqueJobName } from "../aws/job-names.ts";
import type { AwsRegion } from "../aws/region.ts";
import { trainingRequest } from "../aws/training-request.ts";
import { submitCode } from "../aws/uploads.ts";
import { instanceTypesOf } from "../contract/instance-types.ts";
import { imageProblem } from "../contract/request-warnings.ts";
import type { Backend } from "./backend.ts";
import { failureOf } from "./job-failure.ts";
import { type Ended, recorded } from "./recording.ts";
import type { Run } from "./run.ts";
import { type JobContext, runOnSageMaker } from "./sagemaker.ts";
import { classified, UnavailableError } from "./unavailable.ts";

/** How one run of a job is disturbed and watched. */
export interface FitOptions {
  /** What to break, made with `faults`. One that never fires fails the run. */
  faults?: Fault[];
  /** How to read the output, as for `verify`: a regular expression whose groups are the step and the metrics. */
  metrics?: string;
  /** After this long the job is stopped and `fit` throws. 40 minutes by default. */
  timeoutSeconds?: number;
  /** Aborting stops the job. */
  signal?: AbortSignal;
  /** Called for each status, line of output and step as it arrives. */
  onEvent?: (event: HistoryEvent) => void;
}

export const fitSchema = z.strictObject({
  faults: z.array(faultSchema).default([]),
  metrics: z.string().min(1).optional(),
  timeoutSeconds: z.number().positive().optional(),
  signal: z.instanceof(AbortSignal).optional(),
  onEvent: z.custom<(event: HistoryEvent) => void>((value) => typeof value === "function").optional(),
});

true satisfies Accepts<typeof fitSchema, FitOptions>;

export interface Estimator {
  /** Runs the job to its end. Throws `JobFailedError` unless it completes, and throws if a fault never fired. */
  fit(inputs?: Inputs, options?: FitOptions): Promise<Run>;
}

export function createEstimator(options: EstimatorOptions, backend: Backend): Estimator {
  const job = validate(trainingJobSchema, options, "these estimator options");
  return {
    async fit(inputs = {}, fitOptions = {}) {
      const channels = validate(inputsSchema, inputs, "these inputs");
      const name = nameFor(job);
      const checkedOptions = validate(fitSchema, fitOptions, "these fit options");
      return fitJob(job, name, checkedOptions, backend, async (context) => {
        const access = await backend.inRegion();
        const request = await prepareRequest(job, name, channels, context, access.aws);
        return runOnSageMaker(request, { ...context, access });
      });
    },
  };
}

export type FitContext = Omit<JobContext, "access">;

/** Records the training jobs that `launch` runs for this job, and turns any end but success into an error. */
export async function fitJob(
  job: TrainingJob,
  name: string,
  options: z.output<typeof fitSchema>,
  backend: Backend,
  launch: (context: FitContext) => Promise<Ended>,
): Promise<Run> {
  const { faults, metrics, onEvent, signal, timeoutSeconds = backend.settings.timeoutSeconds } = options;
  if (metrics) patternReader(metrics);
  if (faults.some(isWorkerFault))
    throw new InputError("Worker faults strike inside `report`, so they need a trainer, not an estimator.");
  if (faults.some(isSpotInterruption) && !job.spot)
    throw new InputError(
      "Only a spot job can be interrupted. Give the estimator `spot: true`, or break it with faults.hostFailure.",
    );
  requireHosts(faults, job);

  requireUsableImage(job, backend.settings);
  const secrets = secretsOfJob(job);
  const run = await backend
    .track((closing) =>
      recorded(name, backend, { faults, metrics, onEvent, secrets, readsFiles: true }, (recording) =>
        launch({ backend, recording, timeoutSeconds, signal: signal ? AbortSignal.any([closing, signal]) : closing }),
      ),
    )
    .catch((thrown) => {
      const error = classified(thrown);
      const scarce = scarceTypeOf(job, backend.settings);
      if (error instanceof UnavailableError && scarce && backend.settings.skipScarce !== "never") {
        error.skipReason = `${scarce} is scarce and could not be had. ${error.name}: ${error.message}`;
      }
      throw error;
    });

  if (run.status !== "Completed") throw failureOf(run);
  const fired = checkFaultsFired(run.history);
  if (fired.outcome !== "pass") throw new FaultNotFiredError(`${fired.message}\nEvidence: ${run.history.path}`);
  return run;
}

function requireHosts(faults: Fault[], { instanceGroups, instanceCount = 1, request }: TrainingJob): void {
  const { InstanceCount, InstanceGroups } = request.ResourceConfig ?? {};
  const counts = InstanceGroups?.map((group) => group.InstanceCount ?? 0) ??
    instanceGroups?.map((group) => group.instanceCount) ?? [InstanceCount ?? instanceCount];
  const count = counts.reduce((sum, each) => sum + each, 0);
  const missing = faults.filter(isHostFault).find(({ host = "" }) => Number(host.replace("algo-", "")) > count);
  if (missing) throw new InputError(`The job has no host ${missing.host}. Its last is algo-${count}.`);
}

function secretsOfJob({ environment, hyperparameters, request, sourceDir }: TrainingJob): string[] {
  return [
    ...secretsIn([environment, hyperparameters, request.Environment, request.HyperParameters]),
    ...secretsOfCommand(request.AlgorithmSpecification?.ContainerArguments ?? []),
    ...(sourceDir ? secretsOfDotenv(sourceDir) : []),
  ];
}

function typesOf({ instanceGroups, instanceType, request }: TrainingJob, settings: Settings): string[] {
  const requested = instanceTypesOf(request.ResourceConfig);
  if (requested.length > 0) return requested;
  return instanceGroups?.map((group) => group.instanceType) ?? [instanceType ?? settings.instanceType];
}

export function scarceTypeOf(job: TrainingJob, settings: Settings): string | undefined {
  const scarceTypes = settings.scarceInstanceTypes.map((type) => type.toLowerCase());
  return typesOf(job, settings).find((type) => scarceTypes.includes(type));
}

type ImageChoice = Partial<Pick<TrainingJob, "image" | "request">>;

const imageOf = ({ image, request }: ImageChoice, settings: Settings) =>
  request?.AlgorithmSpecification?.TrainingImage ?? image ?? settings.image;

/** Call it before any upload. The local cloud can run any image, and only warns. */
export function requireUsableImage(job: ImageChoice, settings: Settings): void {
  if (settings.target !== "aws") return;
  const problem = imageProblem({ ...job.request?.AlgorithmSpecification, TrainingImage: imageOf(job, settings) });
  if (problem) throw new InputError(problem);
}

export const baseNameOf = (job: TrainingJob): string => job.baseName ?? parse(job.entryPoint).name;
export const nameFor = (job: TrainingJob): string => job.request.TrainingJobName ?? uniqueJobName(baseNameOf(job));

async function outputUriOf(job: TrainingJob, aws: AwsRegion): Promise<string> {
  return job.outputUri ?? `s3://${await aws.defaultBucket()}/`;
}

/** Where the packed code of the job with this name goes. */
export async function codeStorageOf(job: TrainingJob, name: string, aws: AwsRegion): Promise<Storage> {
  const base = job.codeUri ?? (await outputUriOf(job, aws));
  const storage = await aws.storage(joinUri(base, name, "source"));
  // A name that the user chose may be an earlier job's, and that shows only when the create is refused, after the upload.
  return job.request.TrainingJobName ? storage.at(randomUUID()) : storage;
}

export async function prepareRequest(
  job: TrainingJob,
  name: string,
  inputs: Record<string, Channel>,
  { backend: { settings }, timeoutSeconds }: Pick<FitContext, "backend" | "timeoutSeconds">,
  aws: AwsRegion,
) {
  const outputUri = await outputUriOf(job, aws);
  // If this process dies, the runtime limit is what ends the job.
  const maxRunSeconds = job.maxRunSeconds ?? Math.min(Math.ceil(timeoutSeconds), job.maxWaitSeconds ?? Infinity);
  return trainingRequest(
    { ...job, maxRunSeconds },
    {
      name,
      inputs,
      outputUri,
      region: aws.name,
      image: imageOf(job, settings) ?? defaultImage(aws.name, typesOf(job, settings)),
      roleArn: await aws.roleArn(job.role ?? settings.role),
      instanceType: job.instanceType ?? settings.instanceType,
      code: await submitCode(job, await codeStorageOf(job, name, aws), settings),
      checkpointUri: job.checkpointUri ?? (mayRestart(job) ? joinUri(outputUri, name, "checkpoints") : undefined),
    },
  );
}
