import type { Curve, Point } from "../history/reader/curve.ts";
import { UPDATES } from "../history/reader/reading.ts";
import type { Trace } from "../history/trace.ts";
import { pointsOf } from "../history/trace.ts";
import type { Restart } from "./case.ts";
import { compareArtifacts } from "./evidence/artifacts.ts";
import { compareSeries, type Pairing, type SeriesOutcome } from "./evidence/printed.ts";
import { endingProblem, ranksProblem, stepsProblem } from "./evidence/steps.ts";
import type { Expectation } from "./expectation.ts";
import type { Problem } from "./problem.ts";
import { inspectResized } from "./resized/inspect-resized.ts";
import { align } from "./series/align.ts";
import { compareState, type StateOutcome } from "./state/state.ts";

/** What one restart showed. */
export interface Inspection {
  run: Trace;
  /** The index of the step at which it picked up, or the number of steps if none was left. Unknown if it failed. */
  pickUp?: number;
  /** It went on from its state, with work left to do. One that starts over matches too, and shows nothing. */
  resumed: boolean;
  /** For each source, its points under their index in the reference. */
  aligned: Map<number, Point>[];
  series: Map<string, SeriesOutcome>;
  sameArtifacts: string[];
  state?: StateOutcome;
  /** Set where the number of ranks changed, and single samples could be followed. */
  hasSameSamples?: boolean;
  problem?: Problem;
}

/** Values that differ do not explain why too many checkpoints are kept, so a restart can have both problems. */
export function problemsOf({ problem, state }: Inspection): Problem[] {
  if (!problem) return [];
  return problem.kind === "diverged" && state?.kept && state.kept !== problem ? [problem, state.kept] : [problem];
}

export const judgedRunOf = ({ runs }: Restart): Trace | undefined => runs.findLast(({ slowed }) => !slowed);

export function pairingsOf(run: Trace, restart: Restart, expectation: Expectation): Pairing[] {
  return expectation.dialect.map((dialect, source) => {
    const curve = run.curves[source] as Curve;
    const reference = expectation.reference.curves[source] as Curve;
    const second = new Map(expectation.second?.curves[source]?.points.map((point) => [point.position, point]));
    const alignment = align(curve.points, reference.points, dialect, expectation);
    return { dialect, curve, reference, second, alignment, restart, expectation };
  });
}

/** Judges one restart by itself. `mayBeOver` says that its state may be that of a run with no steps left. */
export function inspect(run: Trace, restart: Restart, expectation: Expectation, mayBeOver: boolean): Inspection {
  const pairings = pairingsOf(run, restart, expectation);
  if (expectation.invariants) return inspectResized(run, pairings, expectation.invariants, mayBeOver);
  const [primary] = pairings;
  const steps = pointsOf(expectation.reference).length;
  const ending = restart.isCutShort ? undefined : endingProblem(run);
  const isSilent = pointsOf(run).length === 0;
  const isKnown = primary && !ending && !primary.curve.hasCarriedRows && !(isSilent && restart.isCutShort);
  const pickUp = isKnown ? primary.alignment.pickUp : undefined;
  const resumed = steps > 1 ? pickUp !== undefined && pickUp > 0 && pickUp < steps : didLessWork(run, expectation);

  // An unseeded program that starts over draws other numbers, through no fault.
  const goesOn = !restart.kill.isOtherRun && (steps > 1 ? primary?.alignment.pickUp !== 0 : resumed);
  const isSameRun = goesOn && !expectation.isElsewhere;
  const series = new Map<string, SeriesOutcome>();
  // The probe's one number only places its updates. Their state is compared in full below.
  for (const pairing of pairings.filter(({ dialect }) => dialect.source !== UPDATES)) {
    for (const key of pairing.reference.series.keys()) {
      const trait = expectation.traits.get(key);
      const outcome = trait && !trait.leftOut && (isSameRun || trait.isSeeded) && compareSeries(key, trait, pairing);
      if (outcome) series.set(key, outcome);
    }
  }
  const artifacts = restart.isCutShort ? undefined : compareArtifacts(run, restart.kill, isSameRun, expectation);
  const difference = firstDifference(series, expectation) ?? artifacts?.problem;
  const circumstances = { kill: restart.kill, isSameRun: goesOn, differsOutside: Boolean(difference) };
  const state = ending || restart.isCutShort ? undefined : compareState(run, circumstances, expectation);
  if (state?.isExcused) series.clear();
  const problem =
    (primary && ranksProblem(primary)) ??
    ending ??
    (primary && stepsProblem(primary, mayBeOver)) ??
    (state?.isExcused ? undefined : difference) ??
    state?.problem ??
    state?.kept;
  const aligned = pairings.map(({ alignment }) => alignment.points);
  return {
    run,
    pickUp,
    resumed: resumed && !ending,
    aligned,
    series,
    sameArtifacts: artifacts?.same ?? [],
    state,
    problem,
  };
}

/** With no steps to go by, a restart that read its state and then saved less often went on from it. */
function didLessWork({ read = [], writes }: Trace, { reference }: Expectation): boolean {
  return read.length > 0 && writes !== undefined && writes > 0 && writes < (reference.writes ?? 0);
}

/** The earliest of the first source that has one. At one step, a series that began again says most. */
function firstDifference(series: Map<string, SeriesOutcome>, { dialect }: Expectation): Problem | undefined {
  const differences = [...series.values()].filter((outcome) => outcome.is === "different");
  const sourceOf = ({ problem }: (typeof differences)[number]) =>
    dialect.findIndex(({ source }) => source === problem.series.source);
  const [first] = differences.sort(
    (a, b) =>
      sourceOf(a) - sourceOf(b) ||
      a.index - b.index ||
      Number(b.problem.repeatsBeginning) - Number(a.problem.repeatsBeginning),
  );
  return first?.problem;
}
