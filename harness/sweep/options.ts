import { InputError } from "../base/errors.ts";
import { validate } from "../base/validate.ts";
import { patternReader } from "../history/reader/pattern.ts";
import type { Comparison } from "../judge/case.ts";
import { FOLDER_PLACEHOLDER, RANKS_PLACEHOLDER, URI_PLACEHOLDER } from "../model/placeholders.ts";
import { type SweepOptions, type VerifyOptions, verifyOptionsSchema } from "../model/verify-options.ts";
import type { Shard } from "./plan/order.ts";
import type { LaunchOptions } from "./run/launch-options.ts";
import { schedulerOf } from "./schedulers/schedulers.ts";
import { isSbatch } from "./schedulers/slurm.ts";

export function readOptions(given: VerifyOptions): SweepOptions {
  const options = validate(verifyOptionsSchema, given, "these verify options");
  const { syncsLate = false } = schedulerOf(options);
  const conflict = conflictIn(options);
  if (conflict) throw new InputError(conflict);
  if (options.metrics) patternReader(options.metrics);
  return { ...options, s3Lag: options.s3Lag || syncsLate };
}

function conflictIn(options: SweepOptions): string | undefined {
  const { checkpointDir, on, maxJobs, artifacts } = options;
  if (on === "sagemaker" && !maxJobs)
    return "--on sagemaker starts training jobs, which cost money. Cap their number with --max-jobs.";
  if (on === "sagemaker" && (artifacts.length > 0 || checkpointDir))
    return "--on sagemaker compares printed metrics only, and takes neither --artifact nor --checkpoint-dir.";
  if (on === "sagemaker" && (homeOf(options) !== "placeholder" || mentions(options, URI_PLACEHOLDER)))
    return `--on sagemaker restores ${FOLDER_PLACEHOLDER} only. Put that where the command takes its checkpoint folder.`;
  const elsewhere = Object.entries({
    "--scheduler or sbatch": options.scheduler ?? isSbatch(options.command),
    "--storage": options.storage,
    "--resume-as": options.resumeAs,
  }).find(([, isGiven]) => isGiven);
  if (on === "sagemaker" && elsewhere)
    return `--on sagemaker takes no ${elsewhere[0]}. Sweep on this machine with that.`;
  if (options.storage && (options.sagemaker || options.s3Lag))
    return "--storage is for a bucket that is mounted, and --sagemaker and --s3-lag for a folder that is synced. Give one of them.";
  if (options.storage && mentions(options, URI_PLACEHOLDER))
    return `--storage is for a folder, and ${URI_PLACEHOLDER} is none. Put ${FOLDER_PLACEHOLDER} in the command.`;
  if (options.resumeAs && isResized(options))
    return "--resume-as and --resume-ranks each change the restart in their own way. Sweep once with each.";
  const hasRanks = [
    ...options.command,
    ...(options.resume ?? []),
    ...(options.resumeAs ?? []),
    ...Object.values(options.env),
  ].some((word) => word.includes(RANKS_PLACEHOLDER));
  if (options.resumeRanks && !options.ranks)
    return "--resume-ranks needs --ranks, the number that the program starts with.";
  if (options.ranks && !hasRanks)
    return `--ranks needs ${RANKS_PLACEHOLDER} in the command, as in: torchrun --nproc-per-node ${RANKS_PLACEHOLDER} train.py`;
  if (options.ranks && on === "sagemaker") return "--on sagemaker takes no --ranks. Put the number in the command.";
  const { index, count } = shardOf(options);
  if (options.merge && count > 1) return "--merge joins all the shards, so it takes no --shard.";
  return index > count ? `There is no shard ${options.shard}.` : undefined;
}

export const mentions = ({ command, env }: SweepOptions, placeholder: string): boolean =>
  [...command, ...Object.values(env)].some((word) => word.includes(placeholder));

/** Which local files are a program's checkpoint. What it writes to S3 always is. */
export function homeOf(options: SweepOptions): "placeholder" | "fixed folder" | "working folder" {
  if (options.checkpointDir) return "fixed folder";
  const isNamed = mentions(options, FOLDER_PLACEHOLDER) || mentions(options, URI_PLACEHOLDER);
  const { root, losesWorkingFolder } = schedulerOf(options);
  return isNamed || root || losesWorkingFolder ? "placeholder" : "working folder";
}

export const isResized = ({ ranks, resumeRanks = ranks }: SweepOptions): boolean => resumeRanks !== ranks;

/** Whether restarts run another command than the recorded one, so that what they go on to save has no reference. */
export const restartsOtherwise = (options: SweepOptions): boolean =>
  isResized(options) || options.resumeAs !== undefined;

/** How a program is restarted that was recorded with this launch. */
export const restartLaunchOf = (launch: LaunchOptions, { resumeRanks, resumeAs }: SweepOptions): LaunchOptions => ({
  ...launch,
  ranks: resumeRanks,
  isChanged: resumeAs && true,
  isRefusedNothing: undefined,
});

export function shardOf({ shard }: Pick<SweepOptions, "shard">): Shard {
  const [index = 1, count = 1] = shard.split("/").map(Number);
  return { index, count };
}

export const comparisonOf = ({ ignore, allow, tolerance }: SweepOptions): Comparison => ({
  ignore,
  allow,
  tolerance: { absolute: 0, relative: tolerance },
});
