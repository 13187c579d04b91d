import { UPDATES } from "../../history/reader/reading.ts";
import type { Trace } from "../../history/trace.ts";
import { compareSeries, type Pairing, type SeriesOutcome } from "../evidence/printed.ts";
import { comparePickUp, type PickedUp } from "../evidence/resized.ts";
import { endingProblem, ranksProblem, stepsProblem } from "../evidence/steps.ts";
import type { Inspection } from "../inspect.ts";
import type { Invariants } from "./invariants.ts";

/** Judges a restart that has another number of ranks, by what does not depend on that number. */
export function inspectResized(
  run: Trace,
  pairings: Pairing[],
  invariants: Invariants,
  mayBeOver: boolean,
): Inspection {
  const [primary] = pairings;
  const aligned = pairings.map(({ alignment }) => alignment.points);
  const ending = endingProblem(run);
  const nothing = { run, aligned, resumed: false, series: new Map(), sameArtifacts: [] };
  if (!primary || ending) return { ...nothing, problem: ending };

  const steps = primary.reference.points.length;
  const live = liveStateOf(run, primary, invariants);
  const hasLineForEachUpdate = primary.expectation.reference.inside.updates.get(0)?.length === steps;
  // Where a step is another number of samples, the restart may count its steps anew.
  const byWeights = !invariants.hasSameSteps && hasLineForEachUpdate ? live?.start : undefined;
  const pickUp = primary.curve.hasCarriedRows ? undefined : (byWeights ?? primary.alignment.pickUp);
  const resumed = pickUp !== undefined && pickUp > 0 && pickUp < steps;

  const series = live?.isExcused || !resumed ? new Map<string, SeriesOutcome>() : seriesOf(pairings, invariants);
  const [difference] = [...series.values()].flatMap((outcome) => (outcome.is === "different" ? outcome.problem : []));
  const problem =
    ranksProblem(primary) ??
    (invariants.hasSameSteps ? stepsProblem(primary, mayBeOver) : undefined) ??
    live?.problem ??
    difference;
  const state = live && {
    lost: live.lost,
    isExcused: Boolean(live.isExcused),
    sameSaves: [],
    live: { lost: live.lost, matched: live.matched, grid: { first: 1, rows: [] } },
  };
  return { ...nothing, pickUp, resumed, series, state, problem, hasSameSamples: live?.hasSameSamples };
}

function liveStateOf(
  run: Trace,
  { alignment, reference, expectation }: Pairing,
  invariants: Invariants,
): PickedUp | undefined {
  const { resized, comparison } = expectation;
  if (!resized || !invariants.isProbed || !run.inside.updates.get(0)?.length) return undefined;
  const updates = expectation.reference.inside.updates.get(0)?.length ?? 0;
  const resize = {
    run: run.inside,
    reference: expectation.reference.inside,
    resized: resized.inside,
    invariants,
    tolerance: comparison.tolerance.relative,
    allowsOtherData: comparison.allow?.includes("data") ?? false,
  };
  return comparePickUp(resize, Math.round((alignment.pickUp * updates) / reference.points.length));
}

function seriesOf(pairings: Pairing[], { slack }: Invariants): Map<string, SeriesOutcome> {
  const series = new Map<string, SeriesOutcome>();
  for (const pairing of pairings.filter(({ dialect }) => dialect.source !== UPDATES)) {
    const { traits, comparison } = pairing.expectation;
    for (const key of pairing.reference.series.keys()) {
      const trait = traits.get(key);
      const absolute = slack.get(key);
      if (!trait || absolute === undefined) continue;
      const lenient = { ...comparison, tolerance: { ...comparison.tolerance, absolute } };
      const outcome = compareSeries(key, trait, {
        ...pairing,
        expectation: { ...pairing.expectation, comparison: lenient },
      });
      if (outcome) series.set(key, outcome);
    }
  }
  return series;
}
