import { z } from "zod";
import type { Accepts } from "../base/schema-types.ts";
import { validate } from "../base/validate.ts";
import type { History } from "../history/events.ts";
import { judgeJob } from "../judge/job/job.ts";
import type { Verdict } from "../judge/verdict.ts";
import { allowedParts } from "../model/verify-options.ts";
import { describeJobJudgement } from "../report/describe-job.ts";

/** How an interrupted run is compared with a steady one. */
export interface ResumeOptions {
  /** Compare only these. By default: the live state, the last saves, and all values but clocks and means over the time since the restart. */
  metrics?: string[];
  /** Leave out these values, or these keys or files of a save. */
  ignore?: string[];
  /** Accept a restart that draws other random numbers or batches, and judge the rest. This needs the probe. */
  allow?: ("random" | "data")[];
  /** Values agree when `|resumed - steady| <= absolute + relative * |steady|`. By default they must be equal, or within the noise seen before the fault. */
  tolerance?: { absolute?: number; relative?: number };
}

const bound = z.number().nonnegative().default(0);

const schema = z.strictObject({
  metrics: z.array(z.string()).min(1).optional(),
  ignore: z.array(z.string()).default([]),
  allow: allowedParts.default([]),
  tolerance: z.strictObject({ absolute: bound, relative: bound }).prefault({}),
});
true satisfies Accepts<typeof schema, ResumeOptions>;

export function judgeResume(
  resumed: History,
  steady: History,
  options: ResumeOptions = {},
): ReturnType<typeof judgeJob> {
  return judgeJob(resumed, steady, validate(schema, options, "these comparison options"));
}

/** Did the interrupted run pick up from a checkpoint, and then learn what the steady run learned? */
export function checkResumesLike(resumed: History, steady: History, options: ResumeOptions = {}): Verdict {
  return describeJobJudgement(judgeResume(resumed, steady, options));
}
