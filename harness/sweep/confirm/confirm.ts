import type { Trace } from "../../history/trace.ts";
import { type Inspection, problemsOf } from "../../judge/inspect.ts";
import type { Problem } from "../../judge/problem.ts";
import type { Explored } from "../explore.ts";
import type { Observer } from "../outcome.ts";
import { withStandIns } from "../restart/inference.ts";
import { measureNoise, type Restarting } from "../restart/noise.ts";
import { judgeTrials, withRuns } from "../restart/trials.ts";
import { undefinedIfOutOfTime } from "../time-limit.ts";
import { groupsOf, type Suspect } from "./groups.ts";

export type Confirmation = Awaited<ReturnType<typeof confirm>>;

/** A problem that looks different each time is given up on. */
const MOST_COLD_RUNS = 2;

/** Runs suspects again, cold and alone, until each group has a witness or no member left. So contention is never a finding. */
export async function confirm(sweep: Restarting & Pick<Observer, "tell">, explored: Explored) {
  const { references, restarter, tell } = sweep;
  const { points, areSavesExact, inferences, earlyWitness } = explored;
  let trials = await measureNoise(sweep, points, explored.trials);
  const coldRuns = new Map<string, number>();
  /** For each cold run, what each point of its state had shown before it. */
  const shownBefore = new Map<Trace, string[][]>();
  for (;;) {
    const judgement = judgeTrials(references, points, trials);
    const standIns = withStandIns(points, judgement, inferences);
    const isWitness = ({ index, inspection, problem }: Suspect) =>
      inspection.run === earlyWitness ||
      shownBefore.get(inspection.run)?.[index]?.includes(signatureOf(problem, inspection));
    const groups = groupsOf(points, judgement, areSavesExact, standIns);
    for (const group of groups) group.witness = group.members.find(isWitness);
    const mayRunAgain = ({ point }: Suspect) => (coldRuns.get(point.stateId) ?? 0) < MOST_COLD_RUNS;
    const open = groups.find(({ witness, members }) => !witness && members.some(mayRunAgain));
    const suspect = open?.members.find(mayRunAgain);
    if (!open || !suspect || restarter.left() < 1) return { trials, judgement, standIns, groups };

    tell({ is: "confirming", kind: open.kind, circumstance: open.circumstance });
    const { stateId } = suspect.point;
    const failsToRun = suspect.problem.kind === "restart-failed" || suspect.problem.kind === "hang";
    const run = await restarter.restart(suspect.point, failsToRun ? "bare" : "cold").catch(undefinedIfOutOfTime);
    if (!run) return { trials, judgement, standIns, groups, ranOutOfTime: true };
    shownBefore.set(
      run,
      judgement.inspections.map((each) => (each ? problemsOf(each).map((problem) => signatureOf(problem, each)) : [])),
    );
    coldRuns.set(stateId, (coldRuns.get(stateId) ?? 0) + 1);
    trials = withRuns(trials, stateId, run);
  }
}

/** Under noise, one loss at the seam may show in another value each time. */
function signatureOf(problem: Problem, { lost: [lost] }: Inspection): string {
  if (problem.kind !== "diverged") return problem.kind;
  if (problem.subject !== "kept" && (lost?.isCertain || lost?.isLikely)) return lost.part;
  if (problem.subject === "metric") return problem.key;
  return "path" in problem ? problem.path : problem.subject;
}
