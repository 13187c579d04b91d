import { availableParallelism } from "node:os";
import { resolve } from "node:path";
import { z } from "zod";
import { InputError } from "../base/errors.ts";
import { validate } from "../base/validate.ts";
import { patternReader } from "../history/curve.ts";
import { FOLDER_PLACEHOLDER } from "../model/placeholders.ts";

const text = z.string().min(1);
const words = z.array(z.string()).min(1, "give the training command after --");
const count = z.coerce.number<number>().int().positive();
const seconds = z.coerce.number<number>().positive();

const schema = z.strictObject({
  /** `{checkpoint_dir}` in it becomes an empty folder. */
  command: words,
  /** Used instead when there is a checkpoint. `{latest_checkpoint}` is the newest entry, and `{latest:GLOB}` the newest match. */
  resume: words.optional(),
  /** For a program that always saves to one folder. What it holds is set aside, and put back afterwards. */
  checkpointDir: text.optional(),
  cwd: text.default(".").transform((path) => resolve(path)),
  env: z.record(z.string(), z.string()).default({}),
  /** A regular expression whose groups are the step and the metrics. */
  metrics: text.optional(),
  /** Globs of final files to compare. */
  artifacts: z.array(text).default([]),
  ignore: z.array(text).default([]),
  /** A file of accepted findings. */
  baseline: text.optional(),
  s3Lag: z.boolean().default(false),
  sagemaker: z.boolean().default(false),
  channels: z.record(z.string().regex(/^(?!\.\.?$)[\w.-]{1,64}$/), text).default({}),
  graceSeconds: seconds.default(10),
  requireLastSave: z.boolean().default(false),
  maxPoints: count.optional(),
  maxSeconds: seconds.optional(),
  shard: z
    .string()
    .regex(/^[1-9]\d*\/[1-9]\d*$/, "expected INDEX/COUNT, such as 1/4")
    .default("1/1"),
  jobs: count.default(() => availableParallelism()),
  cold: z.boolean().default(false),
  sample: z.boolean().default(false),
  on: z.enum(["local", "sagemaker"]).default("local"),
  maxJobs: count.min(4).optional(),
});

export type VerifyOptions = z.input<typeof schema>;
export type SweepOptions = z.output<typeof schema>;

export function readOptions(given: VerifyOptions): SweepOptions {
  const options = validate(schema, given, "these verify options");
  const { command, checkpointDir, sagemaker, on, shard } = options;
  const namesFolder = [...command, ...Object.values(options.env)].some((word) => word.includes(FOLDER_PLACEHOLDER));
  const [index = 1, shards = 1] = shard.split("/").map(Number);
  const problem = [
    !namesFolder &&
      !checkpointDir &&
      !sagemaker &&
      `Put ${FOLDER_PLACEHOLDER} where the command takes its checkpoint folder, or name a fixed one with --checkpoint-dir.`,
    sagemaker && checkpointDir && "Under --sagemaker the folder is /opt/ml/checkpoints. Leave out --checkpoint-dir.",
    !sagemaker && Object.keys(options.channels).length > 0 && "--channel needs --sagemaker.",
    on === "sagemaker" &&
      !options.maxJobs &&
      "--on sagemaker starts training jobs, which cost money. Cap their number with --max-jobs.",
    on === "sagemaker" &&
      (options.artifacts.length > 0 || checkpointDir) &&
      "--on sagemaker compares printed metrics only, and takes neither --artifact nor --checkpoint-dir.",
    index > shards && `There is no shard ${shard}.`,
  ].find(Boolean);
  if (problem) throw new InputError(problem);
  if (options.metrics) patternReader(options.metrics);
  return { ...options, s3Lag: options.s3Lag || sagemaker };
}
