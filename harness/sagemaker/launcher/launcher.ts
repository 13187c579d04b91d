import { z } from "zod";
import type { Clock } from "../../base/clock.ts";
import { InputError } from "../../base/errors.ts";
import type { Accepts } from "../../base/schema-types.ts";
import { validate } from "../../base/validate.ts";
import {
  type Channel,
  type EstimatorOptions,
  type Inputs,
  inputsSchema,
  mayRestart,
  type RequestFields,
  type TrainingJob,
  trainingJobSchema,
} from "../../model/training-job.ts";
import { joinUri } from "../../storage/locations.ts";
import { imageInRegion } from "../aws/copy-image.ts";
import { uniqueJobName } from "../aws/job-names.ts";
import type { AwsRegion } from "../aws/region.ts";
import { withFields } from "../aws/training-request.ts";
import { uploadData } from "../aws/uploads.ts";
import type { Backend } from "./backend.ts";
import {
  baseNameOf,
  type FitContext,
  type FitOptions,
  fitJob,
  fitSchema,
  prepareRequest,
  scarceTypeOf,
} from "./estimator.ts";
import { MovingCheckpoints } from "./moving-checkpoints.ts";
import type { Ended } from "./recording.ts";
import { inFirstAvailableRegion } from "./rounds.ts";
import type { Run } from "./run.ts";
import { runOnSageMaker } from "./sagemaker.ts";

/** Where a job may run, and what it needs in each region. */
export interface LaunchOptions extends FitOptions {
  /** Tried in this order. By default, the `regions` setting. */
  regions?: string[];
  /** Channel name to a local file or folder, which is uploaded to each region that is tried. */
  data?: Record<string, string>;
  /** Channels that are in S3 already. */
  inputs?: Inputs;
  /** Region name to what holds only there. */
  perRegion?: Record<string, RegionOptions>;
  /** Turn off in `cn-north-1` and `cn-northwest-1` the profiler that the job's `request` asks for. */
  disableProfilerInChina?: boolean;
  /** Times the rounds and the pauses between them. */
  clock?: Clock;
}

/** What a job needs in one region. */
export interface RegionOptions {
  /** Instead of the region's default bucket. */
  bucket?: string;
  /** The subnets of the VPC that the job runs in. Give `securityGroups` with them. */
  subnets?: string[];
  /** The job's security groups in that VPC. */
  securityGroups?: string[];
  /** Encrypts the job's output. */
  kmsKey?: string;
  /** Channels that beat those of the same name in `data` and `inputs`. */
  inputs?: Inputs;
}

const text = z.string().min(1);
const CHINA = ["cn-north-1", "cn-northwest-1"];

const regionSchema = z
  .strictObject({
    bucket: text.optional(),
    subnets: z.array(text).optional(),
    securityGroups: z.array(text).optional(),
    kmsKey: text.optional(),
    inputs: inputsSchema.default({}),
  })
  .refine(({ subnets, securityGroups }) => !subnets === !securityGroups, "give subnets and securityGroups together");

const launchSchema = fitSchema.extend({
  regions: z.array(text).min(1).optional(),
  data: z.record(z.string(), text).default({}),
  inputs: inputsSchema.default({}),
  perRegion: z.record(z.string(), regionSchema).default({}),
  disableProfilerInChina: z.boolean().default(false),
  clock: z.custom<Clock>().optional(),
});

true satisfies Accepts<typeof launchSchema, LaunchOptions>;

export function imageFor(uri: string, aws: AwsRegion, backend: Backend): Promise<string> {
  return imageInRegion(
    uri,
    aws,
    async (name) => (await backend.inRegion(name)).aws,
    backend.settings.createRepositories,
  );
}

export async function launch(jobOptions: EstimatorOptions, given: LaunchOptions, backend: Backend): Promise<Run> {
  const job = validate(trainingJobSchema, jobOptions, "these job options");
  const options = validate(launchSchema, given, "these launch options");
  if (job.request.TrainingJobName)
    throw new InputError("Each try needs a new job name. Give `baseName` instead of TrainingJobName.");
  const name = uniqueJobName(baseNameOf(job));
  return fitJob(job, name, options, backend, (context) => new Launcher(job, name, options, context).run());
}

/** Takes one job round the regions until one runs it. */
class Launcher {
  readonly #uploaded = new Map<string, Record<string, Channel>>();
  readonly #regions: string[];
  #checkpoints?: MovingCheckpoints;

  constructor(
    private readonly job: TrainingJob,
    private readonly name: string,
    private readonly options: z.output<typeof launchSchema>,
    private readonly context: FitContext,
  ) {
    this.#regions = options.regions ?? context.backend.settings.regions;
  }

  async run(): Promise<Ended> {
    const { backend, signal, recording } = this.context;
    const { checkpointUri } = this.job;
    if (mayRestart(this.job) || checkpointUri) {
      const { aws } = await backend.inRegion(this.#regions[0]);
      const users = checkpointUri ? await aws.storage(checkpointUri) : undefined;
      this.#checkpoints = new MovingCheckpoints(users, (message) => recording.warn(message));
    }
    const { retrySeconds, retryPauseSeconds, skipScarce } = backend.settings;
    const skipsAtOnce = skipScarce === "first-round" && scarceTypeOf(this.job, backend.settings);
    return inFirstAvailableRegion((region) => this.#tryIn(region), {
      regions: this.#regions,
      forSeconds: skipsAtOnce ? 0 : retrySeconds,
      pauseSeconds: retryPauseSeconds,
      clock: this.options.clock ?? backend.clock,
      signal,
      onUnavailable: (message) => recording.nextJob()({ type: "status", status: "Unavailable", message }),
    });
  }

  async #tryIn(region: string): Promise<Ended> {
    const { job, options, context } = this;
    context.signal.throwIfAborted();
    const access = await context.backend.inRegion(region);
    const { aws } = access;
    const own = options.perRegion[region];
    const bucket = `s3://${own?.bucket ?? (await aws.defaultBucket())}/`;
    const image = job.image ?? context.backend.settings.image;
    // A URI that the job was given lies in one region, which is taken to be the first.
    const given = region === this.#regions[0] ? job : undefined;
    const regional: TrainingJob = {
      ...job,
      image: image && (await imageFor(image, aws, context.backend)),
      environment: { ...job.environment, AWS_REGION: region },
      outputUri: given?.outputUri ?? bucket,
      codeUri: given?.codeUri,
    };
    const inputs = { ...(await this.#dataIn(aws, bucket)), ...options.inputs, ...own?.inputs };
    const runWith = async (checkpointUri?: string) => {
      const name = uniqueJobName(baseNameOf(job));
      const request = await prepareRequest({ ...regional, checkpointUri }, name, inputs, context, aws);
      return runOnSageMaker(withFields(request, this.#fieldsFor(region)), {
        ...context,
        access,
        hasOtherRegions: true,
      });
    };
    if (!this.#checkpoints) return runWith();
    const ownPlace = await aws.storage(joinUri(bucket, this.name, "checkpoints"));
    const place = await this.#checkpoints.bringTo(ownPlace, given !== undefined);
    return this.#checkpoints.during(place, () => runWith(place === ownPlace ? place.uri : job.checkpointUri));
  }

  async #dataIn(aws: AwsRegion, bucket: string): Promise<Record<string, Channel>> {
    const channels = this.#uploaded.get(aws.name) ?? {};
    this.#uploaded.set(aws.name, channels);
    for (const [channel, path] of Object.entries(this.options.data)) {
      const folder = await aws.storage(joinUri(bucket, this.name, "data", channel));
      if (!channels[channel]) await uploadData(path, folder);
      // Without its slash, the prefix `train` would also select `train2`.
      channels[channel] = { uri: `${folder.uri}/` };
    }
    return channels;
  }

  #fieldsFor(region: string): RequestFields {
    const { subnets, securityGroups, kmsKey } = this.options.perRegion[region] ?? {};
    return {
      ...(subnets && { VpcConfig: { Subnets: subnets, SecurityGroupIds: securityGroups } }),
      ...(kmsKey && { OutputDataConfig: { KmsKeyId: kmsKey } }),
      ...(this.options.disableProfilerInChina &&
        CHINA.includes(region) && { ProfilerConfig: { DisableProfiler: true, S3OutputPath: undefined } }),
    };
  }
}
