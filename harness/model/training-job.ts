import type { CreateTrainingJobRequest } from "@aws-sdk/client-sagemaker";
import { z } from "zod";
import type { Json } from "../base/json.ts";
import type { Accepts } from "../base/schema-types.ts";
import { type Distribution, type DistributionType, distributionSchema, type SdkDistribution } from "./distribution.ts";

export const TRAINING_LOG_GROUP = "/aws/sagemaker/TrainingJobs";

/** A training job. */
export interface EstimatorOptions {
  /** The program: a path, or with `sourceDir` a path inside that folder. */
  entryPoint: string;
  /** A folder that is packed without its credentials, or the `s3://` URI of a ready `.tar.gz`. */
  sourceDir?: string;
  /** The training image's URI. By default, the `image` setting. */
  image?: string;
  /** The name or ARN of the role that the job runs as. By default, the `role` setting. */
  role?: string;
  /** Such as `ml.g5.xlarge`. By default, the `instanceType` setting. */
  instanceType?: string;
  /** How many hosts the job has: 1 by default. */
  instanceCount?: number;
  /** Hosts of several types, instead of `instanceType` and `instanceCount`. */
  instanceGroups?: InstanceGroup[];
  /** What starts the program on the hosts. Without it, each host runs the program once. */
  distribution?: DistributionType | Distribution | SdkDistribution;
  /** Each reaches the program as `--name value`. */
  hyperparameters?: Record<string, Json>;
  /** Variables for the program. */
  environment?: Record<string, string>;
  /** Metric name to a regular expression whose first group is the value. */
  metricDefinitions?: Record<string, string>;
  /** Use managed spot training. Only a spot job can get a spot interruption. */
  spot?: boolean;
  /** How often SageMaker starts the job again after an `InternalServerError`, such as a lost host: 0 to 30. */
  maxRetries?: number;
  /** Where `/opt/ml/checkpoints` is synced. Without one, a spot job or one with `maxRetries` gets a new prefix for each `fit`. */
  checkpointUri?: string;
  /** The `s3://` prefix for the model and other output. By default, the default bucket. */
  outputUri?: string;
  /** The `s3://` prefix for the packed code. By default, `outputUri`. */
  codeUri?: string;
  /** The start of the job's name. By default, the entry point's name. */
  baseName?: string;
  /** SageMaker stops the job after it has run this long. By default, the time that `fit` waits. */
  maxRunSeconds?: number;
  /** The same for a spot job, with its waits for instances included. By default, twice `maxRunSeconds`. */
  maxWaitSeconds?: number;
  /** Any other `CreateTrainingJob` fields. They beat those made from the options above. */
  request?: RequestFields;
}

/** Hosts of one type in a job that has several. */
export interface InstanceGroup {
  /** What channels and the distribution call this group. */
  name: string;
  /** Such as `ml.g5.xlarge`. */
  instanceType: string;
  /** How many hosts the group has. */
  instanceCount: number;
}

/** `CreateTrainingJob` fields. A nested object is merged with the estimator's own, one level deep. */
export type RequestFields = {
  [Field in keyof CreateTrainingJobRequest]?: CreateTrainingJobRequest[Field] extends unknown[] | undefined
    ? CreateTrainingJobRequest[Field]
    : Partial<CreateTrainingJobRequest[Field]>;
};

/** A job's input channels. */
export interface Inputs {
  /** Channel name to its S3 URI, or to the URI with options. */
  [name: string]: string | Channel;
}

/** Data in S3 that the hosts get under `/opt/ml/input/data`. */
export interface Channel {
  /** The `s3://` prefix of the objects. */
  uri: string;
  /** Give each host about 1/n of the objects instead of all. */
  sharded?: boolean;
  /** Only these groups get the channel. By default all. */
  instanceGroups?: string[];
  /** The data's MIME type, which the program is told. */
  contentType?: string;
  /** How SageMaker delivers the data: `File` by default. The local cloud refuses `Pipe`. */
  inputMode?: "File" | "FastFile" | "Pipe";
}

const text = z.string().min(1);
const s3Uri = z.string().regex(/^s3:\/\/[^/]+/, "expected a URI such as s3://bucket/prefix");

export const trainingJobSchema = z
  .strictObject({
    entryPoint: text,
    sourceDir: text.optional(),
    image: text.optional(),
    role: text.optional(),
    instanceType: text.optional(),
    instanceCount: z.int().positive().optional(),
    instanceGroups: z
      .array(z.strictObject({ name: text, instanceType: text, instanceCount: z.int().positive() }))
      .min(1)
      .optional(),
    distribution: distributionSchema.optional(),
    hyperparameters: z.record(z.string(), z.json()).default({}),
    environment: z.record(z.string(), z.string()).default({}),
    metricDefinitions: z.record(z.string(), z.string()).default({}),
    spot: z.boolean().default(false),
    maxRetries: z.int().min(0).max(30).optional(),
    checkpointUri: s3Uri.optional(),
    outputUri: s3Uri.optional(),
    codeUri: s3Uri.optional(),
    baseName: text.optional(),
    maxRunSeconds: z.int().positive().optional(),
    maxWaitSeconds: z.int().positive().optional(),
    request: z.custom<RequestFields>((value) => typeof value === "object" && value !== null).default({}),
  })
  .refine((job) => !(job.instanceGroups && (job.instanceType ?? job.instanceCount)), {
    path: ["instanceGroups"],
    message: "give either instanceGroups, or instanceType and instanceCount",
  })
  .refine(
    (job) =>
      (job.distribution?.instance_groups ?? []).every((name) =>
        job.instanceGroups?.some((group) => group.name === name),
      ),
    {
      path: ["distribution", "instanceGroups"],
      message: "each name must be one of the job's instanceGroups",
    },
  );

true satisfies Accepts<typeof trainingJobSchema, EstimatorOptions>;

export type TrainingJob = z.output<typeof trainingJobSchema>;

/** Whether SageMaker may start the job again by itself, so that its checkpoints need a place in S3. */
export const mayRestart = ({ spot, maxRetries, request }: TrainingJob): boolean =>
  Boolean(spot || maxRetries || request.RetryStrategy);

const channel = z.strictObject({
  uri: s3Uri,
  sharded: z.boolean().optional(),
  instanceGroups: z.array(text).optional(),
  contentType: text.optional(),
  inputMode: z.enum(["File", "FastFile", "Pipe"]).optional(),
});

export const inputsSchema = z.record(z.string(), z.union([s3Uri.transform((uri): Channel => ({ uri })), channel]));

true satisfies Accepts<typeof inputsSchema, Inputs>;
