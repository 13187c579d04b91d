import { InputError } from "../base/errors.ts";
import { validate } from "../base/validate.ts";
import { patternReader } from "../history/reader/pattern.ts";
import type { Comparison } from "../judge/evidence.ts";
import { FOLDER_PLACEHOLDER } from "../model/placeholders.ts";
import { type SweepOptions, type VerifyOptions, verifyOptionsSchema } from "../model/verify-options.ts";

export function readOptions(given: VerifyOptions): SweepOptions {
  const options = validate(verifyOptionsSchema, given, "these verify options");
  const conflict = conflictIn(options);
  if (conflict) throw new InputError(conflict);
  if (options.metrics) patternReader(options.metrics);
  return { ...options, s3Lag: options.s3Lag || options.sagemaker };
}

function conflictIn(options: SweepOptions): string | undefined {
  const { command, env, checkpointDir, sagemaker, channels, on, maxJobs, artifacts } = options;
  const namesFolder = [...command, ...Object.values(env)].some((word) => word.includes(FOLDER_PLACEHOLDER));
  if (!namesFolder && !checkpointDir && !sagemaker)
    return `Put ${FOLDER_PLACEHOLDER} where the command takes its checkpoint folder, or name a fixed one with --checkpoint-dir.`;
  if (sagemaker && checkpointDir)
    return "Under --sagemaker the folder is /opt/ml/checkpoints. Leave out --checkpoint-dir.";
  if (!sagemaker && Object.keys(channels).length > 0) return "--channel needs --sagemaker.";
  if (on === "sagemaker" && !maxJobs)
    return "--on sagemaker starts training jobs, which cost money. Cap their number with --max-jobs.";
  if (on === "sagemaker" && (artifacts.length > 0 || checkpointDir))
    return "--on sagemaker compares printed metrics only, and takes neither --artifact nor --checkpoint-dir.";
  const { index, count } = shardOf(options);
  return index > count ? `There is no shard ${options.shard}.` : undefined;
}

export interface Shard {
  /** From 1. */
  index: number;
  count: number;
}

export function shardOf({ shard }: Pick<SweepOptions, "shard">): Shard {
  const [index = 1, count = 1] = shard.split("/").map(Number);
  return { index, count };
}

export const comparisonOf = ({ ignore }: SweepOptions): Comparison => ({
  ignore,
  tolerance: { absolute: 0, relative: 0 },
});
