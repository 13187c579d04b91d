import { patternOf } from "../base/names.ts";
import { BARS } from "../history/reader/reading.ts";
import { hasSteps, pointsOf, type Trace } from "../history/trace.ts";
import type { Case } from "./case.ts";
import { type Change, changeOf } from "./changed/change.ts";
import { type Invariants, invariantsOf } from "./resized/invariants.ts";
import { samplesOf } from "./series/samples.ts";
import { type Observed, type Trait, traitsOf } from "./series/traits.ts";
import { haveSameWeights, type Repeat, type Scale, stateNoiseOf } from "./state/noise.ts";

/** What may be asked of a restart, given how alike the runs were that should be alike. */
export interface Expectation extends Omit<Case, "restarts"> {
  traits: Map<string, Trait>;
  /** The series that come at the same steps in every run, so that the lack of one is a difference. */
  regular: Set<string>;
  /** Some value differs a little between any two runs, as on a GPU, so a coarse one may now and then differ too. */
  isNoisy: boolean;
  /** The run that the restarts were cut from learned just what the reference did, as far as can be seen. */
  isOriginAlike: boolean;
  hasFixedEnd: boolean;
  /** Whether every run tells of the same steps, as one that prints every few seconds does not. */
  hasFixedLines: boolean;
  /** The artifacts that two runs from one state do not agree on. */
  unsteadyArtifacts: Set<string>;
  /** The sorts of file that some restart read and then trained on. */
  read: Set<string>;
  scale: Scale;
  invariants?: Invariants;
  change?: Change;
}

export function expectationOf({ restarts, ...given }: Case): Expectation {
  const { reference, second, origin, resized, beforeChange, comparison, dialect } = given;
  const hasEnded = (run: Trace) => run.code === 0 && !run.cutOff;
  const startsOver = (run: Trace) => pointsOf(run)[0]?.position === pointsOf(reference)[0]?.position;
  const isWhole = (run: Trace) => run.wasKilled || pointsOf(run).length >= Math.max(1, pointsOf(reference).length);
  const repeats = [...new Set([...restarts.map(({ runs }) => runs), ...(given.repeats ?? [])])]
    .map((runs) => runs.filter(hasEnded))
    .filter((runs) => runs.length > 1)
    .sort((a, b) => b.length - a.length)
    .map((runs): Repeat => ({ runs, startsOver: runs.slice(0, 1).every((run) => startsOver(run) && isWhole(run)) }));
  const ownTraits = traitsOf(observationsOf(reference, second, repeats), comparison);
  const invariants = resized && invariantsOf(reference, resized, ownTraits);
  const change = beforeChange && changeOf(beforeChange, reference, ownTraits, restarts);
  const traits = invariants?.traits ?? change?.traits ?? ownTraits;

  // Of a run that was killed, only the values can be set beside another's.
  const alike = [
    second ? [reference, second] : [],
    ...repeats.flatMap((each) => (each.startsOver ? [] : [each.runs])),
  ].map((runs) => runs.filter(({ wasKilled }) => !wasKilled));
  const agreeOn = (aspect: (run: Trace) => unknown) =>
    invariants?.hasSameSteps !== false &&
    alike.every((runs) => new Set(runs.map((run) => String(aspect(run)))).size < 2);
  const runs = restarts.flatMap((restart) => restart.runs);
  const compared = [...traits.values()].filter(({ leftOut }) => !leftOut);
  const isNoisy = compared.some(({ noise }) => noise);
  const printsAlike = !isNoisy && compared.some(({ isLearned, isSeeded }) => isLearned && isSeeded);
  // A restart with nothing left to do may read the run's results, to add to them. Those are no checkpoint.
  const stepping = runs.filter(hasSteps);
  return {
    ...given,
    traits,
    regular: regularSeries(reference, alike, runs),
    isNoisy,
    isOriginAlike: !origin || (haveSameWeights(reference.inside, origin.inside) ?? printsAlike),
    hasFixedEnd: !reference.wasKilled && agreeOn((run) => pointsOf(run).at(-1)?.position),
    hasFixedLines: dialect[0]?.source !== BARS && agreeOn((run) => pointsOf(run).map(({ position }) => position)),
    unsteadyArtifacts: unsteadyArtifacts(reference, second, repeats),
    read: new Set((stepping.length > 0 ? stepping : runs).flatMap(({ read = [] }) => read.map(patternOf))),
    scale: { ...stateNoiseOf(repeats, reference, second), comparison },
    invariants,
    change,
  };
}

function observationsOf(reference: Trace, second: Trace | undefined, repeats: Repeat[]): Map<string, Observed> {
  const sampled = repeats.map(({ runs, startsOver }) => ({
    startsOver,
    normal: runs.filter(({ slowed }) => !slowed).map(samplesOf),
    slowed: runs.filter(({ slowed }) => slowed).map(samplesOf),
  }));
  const samples = samplesOf(reference);
  const secondSamples = second && samplesOf(second);
  const allSeries = reference.curves.flatMap(({ series }) => [...series]);
  const ofTheRun = allSeries.flatMap(([key, series]) => (samples.get(key)?.[0]?.position === Infinity ? [] : series));
  return new Map(
    allSeries.map(([key, series]) => {
      const own = (run: typeof samples) => run.get(key) ?? [];
      const repeats = sampled.map((each) => ({ ...each, normal: each.normal.map(own), slowed: each.slowed.map(own) }));
      return [key, { series, repeats, ofTheRun, reference: own(samples), second: secondSamples && own(secondSamples) }];
    }),
  );
}

/** A line that is printed once, or every so many steps since the process began, falls elsewhere after a restart. */
function regularSeries(reference: Trace, alike: Trace[][], restarts: Trace[]): Set<string> {
  const irregular = new Set<string>();
  const markExtra = (run: Trace, beside: Trace, skipped: number) => {
    for (const [source, { points }] of run.curves.entries()) {
      const known = new Map(beside.curves[source]?.points.map(({ position, values }) => [position, values]));
      for (const { position, values } of points.slice(skipped))
        for (const key of values.keys())
          if (known.get(position)?.size && !known.get(position)?.has(key)) irregular.add(key);
    }
  };
  for (const runs of alike) for (const run of runs) for (const other of runs) markExtra(run, other, 0);
  // A restart may rightly say more at its first step, as by evaluating before it trains.
  for (const run of new Set(restarts)) if (!run.slowed) markExtra(run, reference, 1);

  const counts = new Map<string, number>();
  for (const { points } of reference.curves)
    for (const key of points.flatMap(({ values }) => [...values.keys()])) counts.set(key, (counts.get(key) ?? 0) + 1);
  return new Set([...counts].flatMap(([key, count]) => (count > 1 && !irregular.has(key) ? key : [])));
}

function unsteadyArtifacts(reference: Trace, second: Trace | undefined, repeats: Repeat[]): Set<string> {
  const differ = (runs: (Trace | undefined)[], path: string) =>
    new Set(runs.map((run) => run?.artifacts.get(path)?.digest)).size > 1;
  const isUnsteady = (path: string) =>
    differ([reference, second], path) &&
    repeats.some(({ runs }) => !runs.some(({ wasKilled }) => wasKilled) && differ(runs, path));
  return new Set([...reference.artifacts.keys()].filter(isUnsteady));
}
