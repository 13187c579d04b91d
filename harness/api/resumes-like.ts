import { z } from "zod";
import type { Accepts } from "../base/schema-types.ts";
import { validate } from "../base/validate.ts";
import type { History } from "../history/events.ts";
import { type JobJudgement, type JobOptions, judgeJob } from "../judge/job/job.ts";
import type { Verdict } from "../judge/verdict.ts";
import { readBaseline } from "../model/baseline.ts";
import { allowedParts } from "../model/verify-options.ts";
import { describeJobJudgement } from "../report/describe-job.ts";

/** How an interrupted run is compared with a steady one. */
export interface ResumeOptions {
  /** Compare only these, and the state that a restart begins with. By default: the live state, the last saves, the model, and all values but clocks and means. */
  metrics?: string[];
  /** Leave out these values, or these keys or files of a save. */
  ignore?: string[];
  /** Globs of further files to compare, in `/opt/ml/model`, `/opt/ml/output/data` or `/opt/ml/checkpoints`. The model always is. */
  artifacts?: string[];
  /** A file of accepted losses, as `spotcheck verify --write-baseline` writes it. */
  baseline?: string;
  /** Accept a restart that draws other random numbers or batches, and judge the rest. This needs the probe. */
  allow?: ("random" | "data")[];
  /** Values agree when `|resumed - steady| <= absolute + relative * |steady|`. By default they must be equal, or within the noise seen before the fault. What a restart loads must always be exact. */
  tolerance?: { absolute?: number; relative?: number };
}

const bound = z.number().nonnegative().default(0);

const schema = z.strictObject({
  metrics: z.array(z.string()).min(1).optional(),
  ignore: z.array(z.string()).default([]),
  artifacts: z.array(z.string().min(1)).default([]),
  baseline: z.string().min(1).optional(),
  allow: allowedParts.default([]),
  tolerance: z.strictObject({ absolute: bound, relative: bound }).prefault({}),
});
true satisfies Accepts<typeof schema, ResumeOptions>;

export function readResumeOptions(options: ResumeOptions = {}): JobOptions {
  const { baseline, ...rest } = validate(schema, options, "these comparison options");
  return { ...rest, baseline: readBaseline(baseline) };
}

export const judgeResume = (resumed: History, steady: History, options?: ResumeOptions): JobJudgement =>
  judgeJob(resumed, { ...readResumeOptions(options), steady });

/** Did the interrupted run pick up from a checkpoint, and then learn what the steady run learned? */
export function checkResumesLike(resumed: History, steady: History, options: ResumeOptions = {}): Verdict {
  return describeJobJudgement(judgeResume(resumed, steady, options), resumed);
}
