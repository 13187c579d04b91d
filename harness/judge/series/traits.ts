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
import { followsSlowing, isTimestamp, type Repeats, tracksTime } from "./clocks.ts";
import {
  distance,
  largest,
  lastDigitOf,
  median,
  type Precision,
  paired,
  precisionOf,
  rangeOf,
  relativeDistance,
  type Sample,
} from "./samples.ts";

export interface Noise {
  /** The largest differences between two runs from one state. */
  absolute: number;
  relative: number;
  /** How many times that a difference must be, to be far outside it. Few samples tell little. */
  margin: number;
  /** It differs by much of its own size, as the duration of something brief does. */
  isJittery: boolean;
}

/** How one series behaves, and so what can be asked of it. */
export interface Trait {
  series: Series;
  leftOut?: "ignored" | "clock" | "summary";
  noise?: Noise;
  precision: Precision;
  /** Two runs from the very beginning agree on it. */
  isSeeded: boolean;
  /** Runs from one state were not seen to differ in it. */
  isRepeatable: boolean;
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

/** Two runs with other seeds may well agree on a coarse value, such as an accuracy over a few samples. A third need not. */
export function traitsOf(observations: Map<string, Observed>, comparison: Comparison): Map<string, Trait> {
  const alone = [...observations].map(([key, observed]) => ({ key, observed, trait: traitOf(observed, comparison) }));
  const moving = alone.filter(({ trait }) => trait.moves && !trait.leftOut);
  const hasOtherSeeds =
    moving.some(({ observed }) => isFarApart(observed)) &&
    !moving.some(({ observed, trait }) => trait.isSeeded && !isCoarse(observed));
  return new Map(
    alone.map(({ key, observed, trait }) => {
      const isLuck = hasOtherSeeds && trait.isSeeded && isCoarse(observed) && !isNamedAsSchedule(trait.series);
      return [key, isLuck ? traitOf(observed, comparison, isLuck) : trait];
    }),
  );
}

const isFarApart = ({ reference, second }: Observed) =>
  median(paired(reference, second).map(([a, b]) => relativeDistance(a, b))) > 1e-3;

/** It takes few values, or takes them again and again. */
function isCoarse({ reference }: Observed): boolean {
  const distinct = new Set(reference.map(({ value }) => value)).size;
  return distinct < 3 || 2 * distinct <= reference.length;
}

function traitOf(observed: Observed, comparison: Comparison, agreesByLuck = false): Trait {
  const { series, reference, second } = observed;
  const values = reference.map(({ value }) => value);
  const precision = precisionOf(values);
  const fromTheStart = paired(reference, second);
  const isSeeded = !agreesByLuck && fromTheStart.every(([a, b]) => distance(a, b) === 0);
  const noise = noiseOf(observed, isSeeded, precision);
  const isChosen = comparison.metrics?.includes(series.name) ?? false;
  const moves = isChosen || (rangeOf(values) > 0 && !isCounter(observed, precision) && !isNamedAsSchedule(series));
  const isRepeatable = observed.repeats.every(({ normal: [first, ...others], slowed }) =>
    [...others, ...slowed].every((other) => paired(first, other).every(([a, b]) => distance(a, b) === 0)),
  );
  const trait = { series, noise, precision, isSeeded, isRepeatable, moves, isLearned: false };

  const allowed = largest(values.map((value) => allowanceOf(trait, value, comparison)));
  const isLearned = isChosen ? !noise || rangeOf(values) > 5 * allowed : moves && rangeOf(values) > 5 * allowed;
  const isIgnored = comparison.metrics ? !isChosen : false;
  if (isIgnored || namesOf(series).some((name) => comparison.ignore.includes(name)))
    return { ...trait, leftOut: "ignored" };
  if (!isChosen && isClock(observed, Boolean(noise) || !isSeeded)) return { ...trait, leftOut: "clock" };
  if (!isChosen && isSummary(observed)) return { ...trait, leftOut: "summary" };
  return { ...trait, isLearned };
}

const namesOf = ({ name, rank, label }: Series) => [name, `${name} on rank ${rank}`, `${label} ${name}`];

/** The largest difference from this value that does not count. */
export function allowanceOf({ noise, precision }: Trait, value: number, { tolerance }: Comparison): number {
  if (!Number.isFinite(value)) return 0;
  const tolerated = tolerance.absolute + tolerance.relative * Math.abs(value);
  if (!noise) return tolerated;
  const spread = Math.min(noise.absolute, noise.relative * Math.abs(value));
  const rounding = 1.5 * lastDigitOf(value, precision);
  // A spread of one last digit may be far less noise that happened to be rounded apart.
  return Math.max(tolerated, rounding, spread <= rounding ? spread : noise.margin * spread);
}

function noiseOf({ reference, second, repeats }: Observed, isSeeded: boolean, precision: Precision): Noise | undefined {
  const fromTheStart = paired(reference, second);
  // Runs that start over with new seeds differ for that reason.
  const comparable = repeats.filter(({ startsOver }) => isSeeded || !startsOver);
  const byState = comparable.map(({ normal: [first, ...others], slowed }) =>
    [...others, ...slowed].flatMap((other) => paired(first, other)),
  );
  const differs = ([a, b]: [number, number]) => distance(a, b) > 0;
  const flickers = ([a, b]: [number, number]) => distance(a, b) <= 1.5 * lastDigitOf(a, precision);
  // A broken state can leave something to chance. One state from which two runs agree shows that chance is no habit.
  const agreeSomewhere = byState.some((pairs) => rangeOf(pairs.map(([a]) => a)) > 0 && !pairs.some(differs));
  let pairs = agreeSomewhere ? [] : byState.flat();
  // If only the restarts differ, they have lost their seed.
  if (isSeeded && fromTheStart.length > 1 && !pairs.every(flickers)) return undefined;
  const isJittery = median(pairs.map(([a, b]) => relativeDistance(a, b))) > 0.05;
  if (isJittery || fromTheStart.every(flickers)) pairs = [...pairs, ...fromTheStart];
  if (!pairs.some(differs)) return undefined;
  const finite = pairs.filter(([a, b]) => distance(a, b) < Infinity);
  return {
    absolute: largest(finite.map(([a, b]) => distance(a, b))),
    relative: largest(finite.map(([a, b]) => relativeDistance(a, b))),
    margin: pairs.length >= 6 ? 6 : pairs.length >= 3 ? 12 : 40,
    isJittery,
  };
}

function isClock(observed: Observed, isUnsteady: boolean): boolean {
  const { series, reference, repeats } = observed;
  if (isTimestamp(reference) || isNamedAsHandle(series)) return true;
  const slowedAndExact = repeats.some(({ normal, slowed }) => {
    const pairs = paired(normal[0], slowed[0]);
    return pairs.length > 0 && pairs.every(([a, b]) => distance(a, b) === 0);
  });
  const movesAtMostSteps = !isCoarse(observed);
  if (slowedAndExact && movesAtMostSteps) return false;
  if (repeats.some(followsSlowing) || (isUnsteady && tracksTime(reference))) return true;
  return isNamedAsGauge(series) && (isUnsteady || !movesAtMostSteps);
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
