import { epochOf } from "../../history/reader/axis.ts";
import type { Curve, Point } from "../../history/reader/curve.ts";
import type { SourceDialect } from "../../history/reader/dialect.ts";
import { UPDATES } from "../../history/reader/reading.ts";
import type { Trace } from "../../history/trace.ts";
import type { Expectation } from "../expectation.ts";
import { updatesBefore } from "../state/overlap.ts";
import { distance, rising } from "./samples.ts";
import { allowanceOf, type Trait } from "./traits.ts";

export interface Alignment {
  /** The restart's points in order, under their index in the reference. */
  points: Map<number, Point>;
  /** The index at which it picked up: the reference's length if it had nothing left to do. */
  pickUp: number;
  /** How many of its steps lie past the reference's end. */
  beyond: number;
  /** Whether it told of steps that the reference passed over. */
  hasOtherRhythm: boolean;
}

/** One source of a restart beside the same source of the reference. */
export interface Pairing {
  dialect: SourceDialect;
  curve: Curve;
  reference: Curve;
  alignment: Alignment;
}

/** A run that `isFromStart` had no save to begin from, so its steps are where it says, however early it ended. */
export function pairingsOf(run: Trace, expectation: Expectation, isFromStart = false): Pairing[] {
  return expectation.dialect.map((dialect, source) => {
    const curve = run.curves[source] as Curve;
    const reference = expectation.reference.curves[source] as Curve;
    // The probe counts updates from the start of each process, and knows them by their weights.
    const known = dialect.source === UPDATES ? updatesBefore(run, expectation.reference) : undefined;
    const shiftOf =
      known || isFromStart ? () => known ?? 0 : shiftsOf(curve.points, reference.points, dialect, expectation);
    return { dialect, curve, reference, alignment: align(curve.points, reference.points, shiftOf) };
  });
}

/** Lines a restart's steps up with the reference's. */
function align(points: Point[], wanted: Point[], shiftOf: (point: Point) => number): Alignment {
  const indexes = new Map(wanted.map(({ position }, index) => [position, index]));
  const alignment: Alignment = { points: new Map(), pickUp: wanted.length, beyond: 0, hasOtherRhythm: false };
  for (const point of points) {
    const own = indexes.get(point.position);
    const index = own === undefined ? undefined : own + shiftOf(point);
    if (index !== undefined && index < wanted.length) alignment.points.set(index, point);
    else if (index !== undefined || point.position > (wanted.at(-1)?.position ?? Infinity)) alignment.beyond++;
    else alignment.hasOtherRhythm = true;
  }
  const [first] = points;
  if (!first) return alignment;
  const pickUp = wanted.findIndex(({ position }) => position >= first.position);
  return { ...alignment, pickUp: pickUp < 0 ? wanted.length : Math.min(wanted.length, pickUp + shiftOf(first)) };
}

/** A counter that starts again at each restart is lined up by its values, or failing that by its end. */
function shiftsOf(points: Point[], wanted: Point[], dialect: SourceDialect, expectation: Expectation) {
  const [first] = points;
  const start = wanted.findIndex(({ position }) => position === first?.position);
  if (!first || start < 0) return () => 0;
  // The first line may be a mean over fewer steps.
  const agreesAt = (shift: number) =>
    [0, 1].some((turn) => agreeing(points[turn], wanted[start + shift + turn], expectation).length > 0);

  if (dialect.axis === "epoch and step") {
    const isInFirstEpoch = ({ position }: Point) => epochOf(position) === epochOf(first.position);
    const missing = wanted.filter(isInFirstEpoch).length - points.filter(isInFirstEpoch).length;
    const countsAnew = start === wanted.findIndex(isInFirstEpoch) && missing > 0 && !agreesAt(0);
    return (point: Point) => (countsAnew && isInFirstEpoch(point) ? missing : 0);
  }
  if (start > 0 || agreesAt(0)) return () => 0;
  // A reference that was killed has no end to go by.
  const byKill = () => (isNearerTheEnd(first, wanted, expectation) ? wanted.length : 0);
  const byEnd = expectation.reference.wasKilled ? byKill() : Math.max(0, wanted.length - points.length);
  const isShown = (shift: number) => agreesAt(shift) && !mayBeLuck(points, wanted.slice(shift), expectation);
  const shift = agreesAt(byEnd) ? byEnd : ([...wanted.keys()].find(isShown) ?? byEnd);
  return () => shift;
}

/** Whether each value that was learned is much more like the reference's last than its first. */
function isNearerTheEnd(first: Point, wanted: Point[], { traits }: Expectation): boolean {
  const learned = [...first.values].filter(([key]) => traits.get(key)?.isLearned);
  const isNearer = ([key, [value = Number.NaN]]: [string, number[]]) => {
    const course = wanted.flatMap(({ values }) => values.get(key) ?? []);
    return 3 * distance(value, course.at(-1) ?? Number.NaN) < distance(value, course[0] ?? Number.NaN);
  };
  return learned.length > 0 && learned.every(isNearer);
}

/** A run that starts over with another seed falls through the same values as the recorded one, and meets a few. */
function mayBeLuck(points: Point[], wanted: Point[], expectation: Expectation): boolean {
  const byTurn = points.slice(0, wanted.length).map((point, turn) => agreeing(point, wanted[turn], expectation));
  const opening = byTurn.slice(0, 2).flat();
  if (opening.some(({ isSeeded }) => isSeeded)) return false;
  const afterTheFirst = byTurn.length > 2 ? byTurn.slice(1) : byTurn;
  const lasts = (trait: Trait) => afterTheFirst.every((traits) => traits.includes(trait));
  return afterTheFirst.length < Math.min(2, points.length) || !opening.some(lasts);
}

/** The learned series that agree. Unseeded runs and clocks differ wherever they are laid, so one is enough. */
function agreeing(point: Point | undefined, wanted: Point | undefined, { traits, comparison }: Expectation): Trait[] {
  return [...(point?.values ?? [])].flatMap(([key, values]) => {
    const trait = traits.get(key);
    const expected = wanted?.values.get(key);
    if (!trait?.isLearned || !expected) return [];
    const [value = Number.NaN] = rising(values);
    const [other = Number.NaN] = rising(expected);
    return distance(value, other) <= allowanceOf(trait, other, comparison) ? [trait] : [];
  });
}
