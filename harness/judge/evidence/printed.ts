import type { Curve, Point } from "../../history/reader/curve.ts";
import type { SourceDialect } from "../../history/reader/dialect.ts";
import { BARS } from "../../history/reader/reading.ts";
import type { Restart } from "../case.ts";
import type { Expectation } from "../expectation.ts";
import { isNamedAsEvaluation } from "../names.ts";
import type { MetricDiffers } from "../problem.ts";
import type { Alignment } from "../series/align.ts";
import { countsOwnLines, type Step, smoothsAnother, sumsTheSameSteps } from "../series/running-means.ts";
import { distance, rising } from "../series/samples.ts";
import { allowanceOf, type Trait } from "../series/traits.ts";

/** How one series of a restart fared. */
export type SeriesOutcome =
  | { is: "same"; steps: number[]; excusedFirstLine: boolean; isTelling: boolean }
  | { is: "different"; problem: MetricDiffers; index: number }
  /** Its only line differs, and may be a mean over fewer steps. */
  | { is: "undecided" }
  | { is: "since the restart" };

/** One source of a restart beside the same source of the reference. */
export interface Pairing {
  dialect: SourceDialect;
  curve: Curve;
  reference: Curve;
  /** The other run from the beginning, by position. */
  second: Map<number, Point>;
  alignment: Alignment;
  restart: Restart;
  expectation: Expectation;
}

/** Noise grows as a run goes on, and a job's is known only up to its fault. */
const NOISY_STEPS_OF_A_JOB = 4;

/** Nothing, if the restart had no cause to print the series. */
export function compareSeries(key: string, trait: Trait, pairing: Pairing): SeriesOutcome | undefined {
  const { reference, expectation } = pairing;
  if (reference.closing.has(key)) return compareClosing(key, trait, pairing);
  const all = stepsWith(key, pairing);
  const steps = expectation.isJob && trait.noise ? all.slice(0, NOISY_STEPS_OF_A_JOB) : all;
  const [first] = steps;
  if (!first) return undefined;

  const differing = steps.filter((step) => !agreesAt(step, step === first, key, trait, pairing));
  const missing = differing.find(({ got }) => !got.values.has(key));
  if (missing) return different(missing, key, trait, steps, pairing);
  const same = (agreeing: Step[]): SeriesOutcome => ({
    is: "same",
    steps: agreeing.map(({ index }) => index),
    excusedFirstLine: differing[0] === first && agreeing[0] !== first,
    isTelling: trait.isLearned || (trait.moves && repeatsKilledAttempt(key, all, pairing)),
  });
  if (differing.length === 0) return same(steps);

  const { precision } = trait;
  if (sumsTheSameSteps(key, steps, reference.points, pairing.dialect.axis, precision)) return same(steps);
  if (countsOwnLines(key, steps, reference.points) || smoothsAnother(key, steps, reference.points, precision))
    return { is: "since the restart" };
  const mayExcuseFirst = differing[0] === first && mayBeAveraged(first, key, trait, pairing);
  if (mayExcuseFirst && steps.length === 1) return { is: "undecided" };
  const counted = mayExcuseFirst ? steps.slice(1) : steps;
  const unexcused = mayExcuseFirst ? differing.slice(1) : differing;
  if (isChance(unexcused, counted, key, trait, expectation))
    return same(counted.filter((step) => !unexcused.includes(step)));
  return different(unexcused[0] as Step, key, trait, steps, pairing);
}

/** The steps at which the restart printed the series, or should have. */
function stepsWith(key: string, { alignment, reference, expectation, restart }: Pairing): Step[] {
  const shape = reference.series.get(key)?.shape;
  const steps = [...alignment.points].map(([index, got]) => ({ index, got, wanted: reference.points[index] as Point }));
  return steps.filter(({ got, wanted }, turn) => {
    if (!wanted.values.has(key) || got.values.has(key)) return wanted.values.has(key);
    if (!expectation.regular.has(key) || (restart.isCutShort && turn === steps.length - 1)) return false;
    if (turn > 0) return true;
    // The save may have fallen between two lines of this step, and some values need a step before them.
    const printedItsLine = [...got.values.keys()].some((other) => reference.series.get(other)?.shape === shape);
    return printedItsLine && Boolean(reference.points[0]?.values.has(key));
  });
}

function agreesAt(
  { index, got, wanted }: Step,
  isFirst: boolean,
  key: string,
  trait: Trait,
  pairing: Pairing,
): boolean {
  const { dialect, reference, second, expectation, restart, alignment } = pairing;
  const values = got.values.get(key);
  if (!values) return false;
  // The recorded run was held at its saves, and may be the odd one out.
  const candidates = [wanted, second.get(wanted.position)];
  // A bar that drops frames shows a neighbouring step's numbers.
  if (dialect.source === BARS && (isFirst || !alignment.points.has(index - 1) || !alignment.points.has(index + 1)))
    candidates.push(reference.points[index - 1], reference.points[index + 1]);
  const mayBePart = isFirst || (Boolean(restart.isCutShort) && !alignment.points.has(index + 1));
  return candidates.some((point) => matches(values, point?.values.get(key), mayBePart, trait, expectation));
}

/** Ranks print in any order, so the values are compared in rising order. */
function matches(
  got: number[],
  wanted: number[] | undefined,
  mayBePart: boolean,
  trait: Trait,
  expectation: Expectation,
) {
  if (!wanted) return false;
  const isClose = (value: number, other: number) =>
    distance(value, other) <= allowanceOf(trait, other, expectation.comparison);
  if (got.length === wanted.length) {
    const expected = rising(wanted);
    return rising(got).every((value, turn) => isClose(value, expected[turn] as number));
  }
  const isAmongWanted = got.every((value) => wanted.some((other) => isClose(value, other)));
  const lacksNone = got.length > wanted.length && wanted.every((other) => got.some((value) => isClose(value, other)));
  return isAmongWanted && (lacksNone || (mayBePart && got.length < wanted.length));
}

/** A noisy value strays now and then. A fault lasts. */
function isChance(differing: Step[], steps: Step[], key: string, trait: Trait, { isNoisy }: Expectation): boolean {
  if (differing.length === 0) return true;
  const hasNumbers = ({ got }: Step) => got.values.get(key)?.every(Number.isFinite);
  if (!differing.every(hasNumbers)) return false;
  if (trait.noise?.isJittery) return differing.length < 2 || 2 * differing.length <= steps.length;
  if (trait.noise) return differing.length < Math.min(2, steps.length);
  return isNoisy && 2 * differing.length < steps.length;
}

/** Whether the save fell between two of the series' lines, so that the first one after it may cover fewer steps. */
function mayBeAveraged({ index }: Step, key: string, trait: Trait, pairing: Pairing): boolean {
  const { dialect, reference, alignment, restart, expectation } = pairing;
  if (isNamedAsEvaluation(trait.series)) return false;
  const previous = reference.points.slice(0, index).findLastIndex(({ values }) => values.has(key));
  if (previous < alignment.pickUp - 1) return true;
  const gap = (reference.points[index]?.position ?? 0) - (reference.points[index - 1]?.position ?? 0);
  const tellsOfEachStep =
    dialect.source !== BARS && (dialect.axis === "step" || dialect.axis === "epoch and step") && gap <= 1;
  const isPrimary = dialect === expectation.dialect[0];
  return !tellsOfEachStep && !(isPrimary && restart.kill.betweenLines === false);
}

/** An unseeded job differs from the steady run, but the steps that it runs twice must be the same both times. */
function repeatsKilledAttempt(key: string, steps: Step[], { expectation, second }: Pairing): boolean {
  const repeated = steps.filter(({ wanted }) => second.get(wanted.position)?.values.has(key));
  const isExact = ({ got, wanted }: Step) =>
    String(got.values.get(key)) === String(second.get(wanted.position)?.values.get(key));
  return Boolean(expectation.isJob) && repeated.length > 1 && repeated.every(isExact);
}

function compareClosing(key: string, trait: Trait, pairing: Pairing): SeriesOutcome | undefined {
  const { curve, reference, restart, expectation } = pairing;
  const got = curve.closing.get(key);
  const wanted = reference.closing.get(key) ?? [];
  // A restart that had nothing left to do need say nothing.
  const mayLackIt = curve.points.length === 0 || restart.isCutShort || !isNamedAsEvaluation(trait.series);
  // With no steps of its own to go by, a job's noise at its end is unknown.
  const isUnknown =
    expectation.isJob &&
    [...expectation.traits.values()].some(({ noise, moves, leftOut }) => noise && moves && !leftOut);
  if ((!got && mayLackIt) || isUnknown) return undefined;
  if (got && matches(got, wanted, false, trait, expectation))
    return {
      is: "same",
      steps: [],
      excusedFirstLine: false,
      isTelling: isNamedAsEvaluation(trait.series) && !trait.noise,
    };
  if (got && (trait.noise?.isJittery || (expectation.isJob && !isNamedAsEvaluation(trait.series)))) return undefined;
  const allowed = allowanceOf(trait, wanted[0] ?? 0, expectation.comparison);
  const problem = { key, series: trait.series, wanted, got: got ?? [], allowed, repeatsBeginning: false };
  return {
    is: "different",
    index: reference.points.length,
    problem: { kind: "diverged", subject: "metric", ...problem },
  };
}

function different(
  { index, got, wanted }: Step,
  key: string,
  trait: Trait,
  steps: Step[],
  pairing: Pairing,
): SeriesOutcome {
  const { dialect, reference, expectation, alignment } = pairing;
  const beginning = reference.points.filter(({ values }) => values.has(key));
  const repeats = (step: Step, turn: number) =>
    matches(step.got.values.get(key) ?? [], beginning[turn]?.values.get(key), false, trait, expectation);
  const expected = wanted.values.get(key) ?? [];
  const problem: MetricDiffers = {
    kind: "diverged",
    subject: "metric",
    key,
    series: trait.series,
    at: { axis: dialect.axis, position: wanted.position },
    wanted: expected,
    got: got.values.get(key) ?? [],
    allowed: allowanceOf(trait, expected[0] ?? 0, expectation.comparison),
    repeatsBeginning: alignment.pickUp > 0 && steps.every(repeats) && !trait.noise?.isJittery,
  };
  return { is: "different", index, problem };
}
