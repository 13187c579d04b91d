import { BARS } from "../history/reader/reading.ts";
import { pointsOf, type Trace } from "../history/trace.ts";
import type { Evidence } from "./case.ts";
import { type Invariants, invariantsOf } from "./resized/invariants.ts";
import { samplesOf } from "./series/samples.ts";
import { type Observed, type Trait, traitsOf } from "./series/traits.ts";
import { type Basis, basisOf } from "./state/basis.ts";
import { type StateExpectation, stateExpectationOf } from "./state/noise.ts";

/** What may be asked of a restart, given how alike the runs were that should be alike. */
export interface Expectation extends Omit<Evidence, "restarts"> {
  traits: Map<string, Trait>;
  /** The series that come at the same steps in every run, so that the lack of one is a difference. */
  regular: Set<string>;
  /** Some value differs a little between any two runs, as on a GPU, so a coarse one may now and then differ too. */
  isNoisy: boolean;
  hasFixedEnd: boolean;
  /** Whether every run tells of the same steps, as one that prints every few seconds does not. */
  hasFixedLines: boolean;
  /** The artifacts that two runs from one state do not agree on. */
  unsteadyArtifacts: Set<string>;
  state: StateExpectation;
  basis?: Basis;
  invariants?: Invariants;
}

export function expectationOf({ restarts, ...evidence }: Evidence): Expectation {
  const { reference, second, isJob, comparison, dialect } = evidence;
  const hasEnded = (run: Trace) => run.code === 0 && !run.cutOff;
  const repeated = [...new Set(restarts.map(({ runs }) => runs))]
    .map((runs) => runs.filter(hasEnded))
    .filter((runs) => runs.length > 1)
    .sort((a, b) => b.length - a.length);
  const startsOver = ([run]: Trace[]) => pointsOf(run as Trace).length >= Math.max(1, pointsOf(reference).length);
  const sampled = repeated.map((runs) => ({
    startsOver: startsOver(runs),
    normal: runs.filter(({ slowed }) => !slowed).map(samplesOf),
    slowed: runs.filter(({ slowed }) => slowed).map(samplesOf),
  }));
  const samples = samplesOf(reference);
  const secondSamples = second && samplesOf(second);
  if (isJob && secondSamples) sampled.push({ startsOver: false, normal: [samples, secondSamples], slowed: [] });

  const allSeries = new Map(reference.curves.flatMap(({ series }) => [...series]));
  const ofTheRun = [...allSeries].flatMap(([key, series]) =>
    samples.get(key)?.[0]?.position === Infinity ? [] : series,
  );
  const observations = new Map<string, Observed>();
  for (const [key, series] of allSeries) {
    const repeats = sampled.map(({ startsOver, normal, slowed }) => ({
      startsOver,
      normal: normal.map((run) => run.get(key) ?? []),
      slowed: slowed.map((run) => run.get(key) ?? []),
    }));
    const observed = { series, repeats, ofTheRun, reference: samples.get(key) ?? [], second: secondSamples?.get(key) };
    observations.set(key, observed);
  }
  const traits = traitsOf(observations, comparison);

  // A job's first attempt was killed, so only its values can be set beside the reference.
  const alike = [...(second && !isJob ? [[reference, second]] : []), ...repeated.filter((runs) => !startsOver(runs))];
  const agreeOn = (aspect: (run: Trace) => unknown) =>
    alike.every((runs) => new Set(runs.map((run) => String(aspect(run)))).size === 1);
  const hasFixedLines = agreeOn((run) => pointsOf(run).map(({ position }) => position));
  const runs = restarts.flatMap((restart) => restart.runs);
  return {
    ...evidence,
    traits,
    regular: regularSeries(reference, alike, runs),
    isNoisy: [...traits.values()].some(({ noise, leftOut }) => noise && !noise.isJittery && !leftOut),
    hasFixedEnd: agreeOn((run) => pointsOf(run).at(-1)?.position),
    hasFixedLines: hasFixedLines && dialect[0]?.source !== BARS,
    unsteadyArtifacts: unsteadyArtifacts(reference, second, repeated),
    state: stateExpectationOf(repeated, runs),
    invariants: evidence.resized && invariantsOf(reference, evidence.resized, traits),
    basis: basisOf(evidence, [...traits.values()]),
  };
}

/** A line that is printed once, or every so many steps since the process began, falls elsewhere after a restart. */
function regularSeries(reference: Trace, alike: Trace[][], restarts: Trace[]): Set<string> {
  const irregular = new Set<string>();
  const markExtra = (run: Trace, beside: Trace, skipped: number) => {
    for (const [source, { points }] of run.curves.entries()) {
      const known = new Map(beside.curves[source]?.points.map(({ position, values }) => [position, values]));
      for (const { position, values } of points.slice(skipped))
        for (const key of values.keys()) if (known.get(position)?.has(key) === false) irregular.add(key);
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

function unsteadyArtifacts(reference: Trace, second: Trace | undefined, repeated: Trace[][]): Set<string> {
  const differ = (runs: (Trace | undefined)[], path: string) =>
    new Set(runs.map((run) => run?.artifacts.get(path)?.digest)).size > 1;
  const isUnsteady = (path: string) => differ([reference, second], path) && repeated.some((runs) => differ(runs, path));
  return new Set([...reference.artifacts.keys()].filter(isUnsteady));
}
