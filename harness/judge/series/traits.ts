import type { Series } from "../../history/reader/curve.ts";
import type { Comparison } from "../case.ts";
import {
  isNamedAsEvaluation,
  isNamedAsGauge,
  isNamedAsHandle,
  isNamedAsResult,
  isNamedAsSchedule,
  isNamedAsSummary,
} from "../names.ts";
import { type Growth, gapAt, growthOf, MOST_FROM_ROUNDING } from "../noise.ts";
import { followsSlowing, isTimestamp, type Repeats, tracksTime } from "./clocks.ts";
import {
  distance,
  largest,
  lastDigitOf,
  median,
  type Pair,
  type Precision,
  paired,
  precisionOf,
  rangeOf,
  relativeDistance,
  type Sample,
} from "./samples.ts";

export interface Noise {
  growth: Growth;
  /** The largest gap as a share of the value. */
  relative: number;
  /** How many times that a difference must be, to be far outside it. Few samples tell little. */
  margin: number;
}

/** How one series behaves, and so what can be asked of it. */
export interface Trait {
  series: Series;
  leftOut?: "ignored" | "clock" | "summary" | "unsteady" | "size" | "bookkeeping";
  noise?: Noise;
  precision: Precision;
  /** The difference that summing in another order explains, where the number of ranks changes. */
  slack?: number;
  /** Two runs from the very beginning agree on it, or differ only by its noise. */
  isSeeded: boolean;
  /** It was seen in two runs that should agree on it, so its noise is known. */
  isMeasured: boolean;
  /** Runs from one state were not seen to differ in it. */
  isRepeatable: boolean;
  /** It takes few values, or takes them again and again. */
  isCoarse: boolean;
  /** It changes, and is no counter or schedule. */
  moves: boolean;
  /** It moves by much more than it may differ, so that agreeing on it says something of what was learned. */
  isLearned: boolean;
}

/** What was seen of one series. */
export interface Observed {
  series: Series;
  reference: Sample[];
  second?: Sample[];
  /** The richest first. */
  repeats: (Repeats & { startsOver: boolean })[];
  /** The series that are printed while it trains. */
  ofTheRun: Series[];
}

/** Until a series' noise is measured, it may have as much as a GPU gives it. */
const ASSUMED_NOISE = 1e-4;
/** The most that the last bit of a float32 is worth, as a share of the value. */
const LAST_BIT = 2 ** -23;

/** What the series show together: that runs from the beginning have other seeds, or are not quite the same. */
interface Program {
  hasOtherSeeds: boolean;
  isExact: boolean;
}

export function traitsOf(observations: Map<string, Observed>, comparison: Comparison): Map<string, Trait> {
  const moving = [...observations.values()].filter((observed) => {
    const { moves, leftOut } = traitOf(observed, comparison, { hasOtherSeeds: true, isExact: true });
    return moves && (!leftOut || leftOut === "unsteady") && paired(observed.reference, observed.second).length > 0;
  });
  const gapsOf = ({ reference, second }: Observed) => paired(reference, second).map(([a, b]) => relativeDistance(a, b));
  const isFarApart = (observed: Observed) => median(gapsOf(observed)) > MOST_FROM_ROUNDING;
  const fine = moving.filter((observed) => !isFarApart(observed) && !isCoarse(observed));
  const hasOtherSeeds = moving.some(isFarApart) && fine.length === 0;
  const isExact = !hasOtherSeeds && fine.every((observed) => largest(gapsOf(observed)) === 0);
  return new Map(
    [...observations].map(([key, observed]) => [key, traitOf(observed, comparison, { hasOtherSeeds, isExact })]),
  );
}

function isCoarse({ reference }: Observed): boolean {
  const distinct = new Set(reference.map(({ value }) => value)).size;
  return distinct < 3 || 2 * distinct <= reference.length;
}

const differs = ([a, b]: Pair) => distance(a, b) > 0;

function traitOf(observed: Observed, comparison: Comparison, program: Program): Trait {
  const { series, reference, second } = observed;
  const values = reference.map(({ value }) => value);
  const precision = precisionOf(values);
  const fromTheStart = paired(reference, second);
  // Two runs with other seeds may well agree on a coarse value, such as an accuracy over a few samples. A third need not.
  const agreesByLuck = program.hasOtherSeeds && isCoarse(observed) && !isNamedAsSchedule(series);
  const agrees = fromTheStart.length > 0 ? !agreesByLuck && !fromTheStart.some(differs) : program.isExact;
  const isExact = second !== undefined && agrees;
  const { isUnsteady, isQuiet, ...measured } = noiseOf(observed, isExact, program, precision);
  const isChosen = comparison.metrics?.includes(series.name) ?? false;
  const moves = isChosen || (rangeOf(values) > 0 && !isCounter(observed, precision) && !isNamedAsSchedule(series));
  const trait = { series, precision, moves, isCoarse: isCoarse(observed), isLearned: false, ...measured };

  if ((comparison.metrics && !isChosen) || namesOf(series).some((name) => comparison.ignore.includes(name)))
    return { ...trait, leftOut: "ignored" };
  const varies = isUnsteady || trait.noise !== undefined || !isExact;
  if (!isChosen && isClock(observed, varies, trait.isMeasured)) return { ...trait, leftOut: "clock" };
  if (!isChosen && isSummary(observed)) return { ...trait, leftOut: "summary" };
  if (isUnsteady) return { ...trait, leftOut: "unsteady" };
  const allowed = largest(values.map((value) => allowanceOf(trait, value, comparison, 0)));
  return { ...trait, isLearned: moves && isQuiet && (rangeOf(values) > 5 * allowed || (isChosen && !trait.noise)) };
}

const namesOf = ({ name, rank, label }: Series) => [name, `${name} on rank ${rank}`, `${label} ${name}`];

/** The largest difference from this value that does not count, `turn` lines after two runs parted. */
export function allowanceOf(trait: Trait, value: number, { tolerance }: Comparison, turn = Infinity): number {
  const { noise, precision, isMeasured, slack = 0 } = trait;
  if (!Number.isFinite(value)) return 0;
  const tolerated = Math.max(slack, tolerance.absolute + tolerance.relative * Math.abs(value));
  if (isMeasured && !noise) return tolerated;
  const rounding = 1.5 * lastDigitOf(value, precision);
  if (!noise) return Math.max(tolerated, rounding, ASSUMED_NOISE * Math.abs(value));
  // Noise does not grow from nothing: a last bit that flipped late in the measured runs may flip at once in another.
  const grown = Math.max(gapAt(noise.growth, turn), LAST_BIT * Math.abs(value));
  const spread = Math.min(grown, noise.relative * Math.abs(value));
  // A spread of one last digit may be far less noise that happened to be rounded apart.
  return Math.max(tolerated, rounding, spread <= rounding ? spread : noise.margin * spread);
}

/** `isExact` says that two runs from the beginning agree on it. Only a series that `isQuiet` could show a small fault. */
function noiseOf({ reference, second, repeats }: Observed, isExact: boolean, program: Program, precision: Precision) {
  const fromTheStart = paired(reference, second);
  const usualSize = median(reference.map(({ value }) => Math.abs(value)));
  const flickers = ([a, b]: Pair) => distance(a, b) <= 1.5 * lastDigitOf(a, precision);
  const isRounding = (pair: Pair) =>
    flickers(pair) || distance(pair[0], pair[1]) <= MOST_FROM_ROUNDING * Math.max(Math.abs(pair[0]), usualSize);
  const beginsAlike = (pairs: Pair[]) => pairs.every((pair) => pair[2] > 0 || isRounding(pair));

  const byState = repeats.flatMap(({ startsOver, normal: [first, ...others], slowed }) => {
    const pairs = [...others, ...slowed].flatMap((other) => paired(first, other));
    // Runs that start over with new seeds differ for that reason.
    const hasOtherSeeds = startsOver && program.hasOtherSeeds && !isExact && !beginsAlike(pairs);
    return hasOtherSeeds || pairs.length === 0 ? [] : [{ startsOver, pairs }];
  });
  const isSeeded = isExact || byState.some(({ startsOver, pairs }) => startsOver && beginsAlike(pairs));
  const isMeasured = byState.length > 0 || (isExact && fromTheStart.length > 0);
  const isRepeatable = !byState.some(({ pairs }) => pairs.some(differs));
  const steady = { noise: undefined, isSeeded, isMeasured, isRepeatable, isQuiet: true, isUnsteady: false };

  // A broken state can leave something to chance. One state from which two runs agree shows that chance is no habit.
  const agreeSomewhere = byState.some(({ pairs }) => rangeOf(pairs.map(([a]) => a)) > 0 && !pairs.some(differs));
  const noisy = agreeSomewhere ? [] : byState;
  // If only the restarts differ, they have lost their seed.
  if (isExact && fromTheStart.length > 1 && !noisy.every(({ pairs }) => pairs.every(flickers))) return steady;
  if (!noisy.every(({ pairs }) => beginsAlike(pairs))) return { ...steady, isUnsteady: true };

  if (fromTheStart.every(flickers)) noisy.push({ startsOver: true, pairs: fromTheStart });
  const all = noisy.flatMap(({ pairs }) => pairs).filter(([a, b]) => distance(a, b) < Infinity);
  if (!all.some(differs)) return steady;
  // Early training says little of how fast noise grows later, so all that it reached may be there at once.
  const gapOf = (a: number, b: number) => (distance(a, b) < Infinity ? distance(a, b) : 0);
  const gaps = noisy.flatMap(({ startsOver, pairs }) =>
    pairs.flatMap(([a, b, turn]) => [turn, startsOver ? 0 : turn].map((at) => [at, gapOf(a, b)] as const)),
  );
  const growth = growthOf(gaps);
  const relative = largest(all.map(([a, b]) => relativeDistance(a, b)));
  const margin = all.length >= 6 ? 6 : all.length >= 3 ? 12 : 40;
  const isQuiet = all.every((pair) => distance(pair[0], pair[1]) > gapAt(growth, 0) || isRounding(pair));
  return { ...steady, isMeasured: true, isQuiet, noise: { growth, relative, margin } };
}

function isClock(observed: Observed, varies: boolean, isMeasured: boolean): boolean {
  const { series, reference, repeats } = observed;
  if (isTimestamp(reference) || isNamedAsHandle(series)) return true;
  const besideSlowed = repeats.map(({ normal, slowed }) => paired(normal[0], slowed[0]));
  const slowedAndExact = besideSlowed.some((pairs) => pairs.length > 0 && !pairs.some(differs));
  const movesAtMostSteps = !isCoarse(observed);
  if (slowedAndExact && movesAtMostSteps) return false;
  // A loss may happen to fall by about as much as the seconds that pass.
  const falls = (reference.at(-1)?.value ?? 0) < (reference[0]?.value ?? 0);
  const mayBeLearned = isNamedAsResult(series) || (falls && !isMeasured);
  if (repeats.some(followsSlowing) || (varies && !mayBeLearned && tracksTime(reference))) return true;
  return isNamedAsGauge(series) && (varies || !movesAtMostSteps);
}

/** It changes by the same amount with each step. */
function isCounter({ series, reference }: Observed, precision: Precision): boolean {
  if (isNamedAsResult(series)) return false;
  const values = [...new Map(reference.map(({ position, value }) => [position, value])).values()];
  if (values.length < 3) return values.every(Number.isInteger);
  const [first = 0] = values;
  const stride = ((values.at(-1) as number) - first) / (values.length - 1);
  const slack = (value: number) => lastDigitOf(value, precision) + 1e-9 * Math.abs(stride);
  return values.every((value, index) => distance(value, first + index * stride) <= slack(value));
}

/** A closing value may cover only the steps since the restart, as a count or a mean of them does. */
function isSummary({ series, reference, ofTheRun }: Observed): boolean {
  if (reference.some(({ position }) => position < Infinity) || isNamedAsEvaluation(series)) return false;
  const isList = reference.length > 1;
  return isList || reference.every(({ value }) => Number.isInteger(value)) || isNamedAsSummary(series, ofTheRun);
}
