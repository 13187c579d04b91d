import type { CreateTrainingJobRequest } from "@aws-sdk/client-sagemaker";
import { z } from "zod";

export const TRAINING_LOG_GROUP = "/aws/sagemaker/TrainingJobs";

const text = z.string().min(1);
const s3Uri = z.string().regex(/^s3:\/\/[^/]+/, "expected a URI such as s3://bucket/prefix");
const distributionType = z.enum(["torch_distributed", "pytorchddp", "mpi"]);

const distribution = z.strictObject({
  type: distributionType,
  processesPerHost: z.int().positive().optional(),
  customMpiOptions: z.string().optional(),
  /** The groups that run under MPI. The others run the script plainly. */
  instanceGroups: z.array(text).min(1).optional(),
});

/** `CreateTrainingJob` fields. A nested object is merged with the estimator's own, one level deep. */
export type RequestFields = {
  [Field in keyof CreateTrainingJobRequest]?: CreateTrainingJobRequest[Field] extends unknown[] | undefined
    ? CreateTrainingJobRequest[Field]
    : Partial<CreateTrainingJobRequest[Field]>;
};

export const trainingJobSchema = z
  .strictObject({
    /** The program: a path, or with `sourceDir` a path inside that folder. */
    entryPoint: text,
    /** A folder that is packed whole, or the `s3://` URI of a ready `.tar.gz`. */
    sourceDir: text.optional(),
    image: text.optional(),
    role: text.optional(),
    instanceType: text.optional(),
    instanceCount: z.int().positive().optional(),
    instanceGroups: z
      .array(z.strictObject({ name: text, instanceType: text, instanceCount: z.int().positive() }))
      .min(1)
      .optional(),
    distribution: z
      .union([distributionType.transform((type): z.infer<typeof distribution> => ({ type })), distribution])
      .optional(),
    hyperparameters: z.record(z.string(), z.json()).default({}),
    environment: z.record(z.string(), z.string()).default({}),
    /** Metric name to a regular expression whose first group is the value. */
    metricDefinitions: z.record(z.string(), z.string()).default({}),
    spot: z.boolean().default(false),
    /** Where `/opt/ml/checkpoints` is synced. A spot job without one gets a new prefix for each `fit`. */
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
      (job.distribution?.instanceGroups ?? []).every((name) =>
        job.instanceGroups?.some((group) => group.name === name),
      ),
    {
      path: ["distribution", "instanceGroups"],
      message: "each name must be one of the job's instanceGroups",
    },
  );

export type EstimatorOptions = z.input<typeof trainingJobSchema>;
export type TrainingJob = z.output<typeof trainingJobSchema>;

const channel = z.strictObject({
  uri: s3Uri,
  /** Give each host about 1/n of the objects instead of all. */
  sharded: z.boolean().optional(),
  instanceGroups: z.array(text).optional(),
  contentType: text.optional(),
  inputMode: z.enum(["File", "FastFile", "Pipe"]).optional(),
});

export const inputsSchema = z.record(z.string(), z.union([s3Uri.transform((uri): Channel => ({ uri })), channel]));

export type Channel = z.infer<typeof channel>;
/** Channel name to its S3 URI, or to the URI with options. */
export type Inputs = z.input<typeof inputsSchema>;
