import { hasSteps, pointsOf, type Trace } from "../../history/trace.ts";
import type { Inspection } from "../../judge/inspect.ts";
import type { Judgement } from "../../judge/judge.ts";
import { distance, paired, samplesOf } from "../../judge/series/samples.ts";
import type { CrashPoint } from "../plan/crash-point.ts";
import { undefinedIfOutOfTime } from "../time-limit.ts";
import type { Restarter, RestartStyle } from "./restarter.ts";
import { judgeTrials, type References, repeatsIn, type Trials, withRuns } from "./trials.ts";

export interface Restarting {
  references: References;
  restarter: Restarter;
}

const MOST_STATES = 3;

/**
 * Restarts again from one state, if some value differs from the reference's and its noise is not yet known. The second
 * run is slowed, which shows the clocks. Only if that changes something does a third tell them from noise.
 */
export async function measureNoise({ references, restarter }: Restarting, points: CrashPoint[], before: Trials) {
  let trials = before;
  while (repeatsIn(trials).length < MOST_STATES && restarter.left() > 1) {
    const judgement = judgeTrials(references, points, trials);
    const point = pointToRepeat(points, judgement, trials, restarter.canSlow);
    if (!point) break;
    const [first] = trials.get(point.stateId) as [Trace];
    const again = (style: RestartStyle) => restarter.restart(point, style).catch(undefinedIfOutOfTime);
    const second = await again(restarter.canSlow ? "slowed" : "usual");
    if (!second) break;
    // Forks of one process share its hash seed and its choice of kernels, so they differ less than real restarts do.
    const { scale, traits } = judgement.expectation;
    const isExact = scale.isExact ?? [...traits.values()].every((trait) => trait.isSeeded || !trait.isLearned);
    const needsThird = second.slowed && (differ(first, second) || !isExact);
    const third = needsThird && (await again(isExact ? "usual" : "cold"));
    // Without it, noise would pass for a clock, and be left out.
    if (needsThird && !third) break;
    trials = withRuns(trials, point.stateId, second, ...(third ? [third] : []));
  }
  return trials;
}

function pointToRepeat(points: CrashPoint[], judgement: Judgement, trials: Trials, canSlow: boolean) {
  const { traits } = judgement.expectation;
  const measured = new Set(repeatsIn(trials).flatMap(([first]) => [...samplesOf(first as Trace).keys()]));
  // A value that is exact in two undisturbed runs may still be a coarse clock, and one may be a clock only by its name.
  const mayBeClock = (key: string) => canSlow && !measured.has(key);
  const hasOpenValue = ({ answers, run }: Inspection) =>
    answers.some(({ is, key, isUnmeasured }) => isUnmeasured || (is === "different" && key && mayBeClock(key))) ||
    [...(pointsOf(run).at(-1)?.values.keys() ?? [])].some(
      (key) => traits.get(key)?.leftOut === "clock" && mayBeClock(key),
    );
  const usable = judgement.inspections.flatMap((inspection, index) => {
    const point = points[index] as CrashPoint;
    return inspection?.run.code === 0 && !point.strike && trials.get(point.stateId)?.length === 1
      ? [{ point, inspection }]
      : [];
  });
  const worthOf = ({ point, inspection }: (typeof usable)[number]) =>
    2e9 * Number(inspection.resumed) +
    1e9 * Number(point.circumstance === "any kill") +
    pointsOf(inspection.run).length;
  usable.sort((a, b) => worthOf(b) - worthOf(a));
  const open = usable.find(({ inspection }) => hasOpenValue(inspection));
  // A restart with no step left has nothing to time, so slowing it would show a closing duration to be exact.
  if (!open || hasSteps(open.inspection.run) || repeatsIn(trials).flat().some(hasSteps)) return open?.point;
  return (usable.find(({ inspection }) => hasSteps(inspection.run)) ?? open).point;
}

function differ(first: Trace, second: Trace): boolean {
  const others = samplesOf(second);
  return [...samplesOf(first)].some(([key, samples]) =>
    paired(samples, others.get(key)).some(([a, b]) => distance(a, b) > 0),
  );
}
