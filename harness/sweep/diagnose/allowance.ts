// Other batches or random numbers may be the effect of a loss that the user never meant to accept, as of a replay buffer.
import type { Explored } from "../explore.ts";
import { restartsOtherwise } from "../options.ts";
import { judgeTrials, type References } from "../restart/trials.ts";
import { subjectOf } from "./diagnose.ts";
import { type Diagnosing, findLostState } from "./lost-state.ts";
import { shownName } from "./notes.ts";

type Sweep = Omit<Diagnosing, "expectation"> & { references: References };

/** The names of what a restart needs and lacks, beyond the parts that `--allow` excused it for. */
export async function lossesHiddenByAllowance(sweep: Sweep, { points, trials }: Explored): Promise<string[]> {
  const { options, references } = sweep;
  if (options.allow.length === 0 || restartsOtherwise(options)) return [];
  const judgement = judgeTrials(references, points, trials);
  const excused = points.flatMap((point, index) => {
    const inspection = judgement.inspections[index];
    const isExcused = inspection?.isExcused && !inspection.problem && point.circumstance === "any kill";
    return isExcused ? [{ point, index, inspection, circumstance: point.circumstance }] : [];
  });
  const subject = subjectOf(excused, { ...judgement, points, trials });
  const { losses = [] } = subject ? await findLostState({ ...sweep, expectation: judgement.expectation }, subject) : {};
  return losses.flatMap(({ part, name }) => (part === "random" || part === "data" ? [] : shownName(name)));
}

export function withoutAllowance<Given extends Sweep>(sweep: Given): Given {
  const { options, references } = sweep;
  const comparison = { ...references.comparison, allow: [] };
  return { ...sweep, options: { ...options, allow: [] }, references: { ...references, comparison } };
}
