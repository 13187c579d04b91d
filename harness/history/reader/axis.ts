import { groupBy } from "../../base/group-by.ts";
import { type Reading, STEP_COUNTERS } from "./reading.ts";

/** `line` is for a program that prints numbers but no counter. */
export type Axis = "step" | "epoch" | "epoch and step" | "line";

/** How the lines of one shape say where the run is. */
export interface Ruler {
  axis: Axis;
  /** The counter, or the value that behaves as one, that gives the step. */
  counter?: string;
}

/** An epoch and a step are kept as one number, so that positions sort. */
export const STEPS_IN_EPOCH = 1e9;

export const epochOf = (position: number): number => Math.floor(position / STEPS_IN_EPOCH);
export const stepOf = (position: number): number => position % STEPS_IN_EPOCH;

/** `heading` is the epoch that an earlier line announced. */
export function positionOf(reading: Reading, { axis, counter = "" }: Ruler, heading?: number): number | undefined {
  const epoch = reading.counters.epoch ?? heading;
  if (axis === "epoch") return epoch;
  const step = reading.counters[counter] ?? reading.values.find(([name]) => name === counter)?.[1] ?? undefined;
  if (axis === "line" || step === undefined || !Number.isFinite(step)) return undefined;
  if (axis === "step") return step;
  return epoch === undefined ? undefined : Math.floor(epoch) * STEPS_IN_EPOCH + step;
}

/** The ruler that the lines of one shape keep to, if any. `epochs` has each line's epoch. */
export function rulerOf(lines: Reading[], epochs: (number | undefined)[]): Ruler | undefined {
  const present = countersIn(lines);
  const advancing = present.filter((each) => advances(countsOf(lines, each), epochs));
  const counter = advancing.find((each) => isSteady(countsOf(lines, each), epochs)) ?? advancing[0];
  if (counter) {
    const counts = countsOf(lines, counter);
    const beginsEpochsAnew = counts.some(
      (count, index) => count <= (counts[index - 1] ?? -1) && (epochs[index] ?? 0) > (epochs[index - 1] ?? Infinity),
    );
    if (beginsEpochsAnew && !onlyPauses(counts, epochs)) return { axis: "epoch and step", counter };
    if (!goesRound(counts)) return { axis: "step", counter };
  }
  const hasOwnEpoch = lines[0]?.counters.epoch !== undefined;
  if (hasOwnEpoch && (varies(epochs) || present.length === 0)) return { axis: "epoch" };
  if (!counter && present[0] && lines.length === 1) return { axis: "step", counter: present[0] };
  const unnamed = risingValue(lines);
  return unnamed === undefined ? undefined : { axis: "step", counter: unnamed };
}

/** The counters that are values. One that stands still is a value only on the training lines, and elsewhere a total. */
export function gaugesOf(lines: Reading[], epochs: (number | undefined)[], isTraining: boolean): string[] {
  const step = rulerOf(lines, epochs)?.counter;
  return countersIn(lines).filter((counter) => {
    const counts = countsOf(lines, counter);
    if (counter === "count" || counter === step) return false;
    if (!varies(counts)) return isTraining && lines.length > 1;
    return !advances(counts, epochs) || levelsOff(counts);
  });
}

const varies = (numbers: (number | undefined)[]) => new Set(numbers).size > 1;
const countersIn = ([first]: Reading[]) => STEP_COUNTERS.filter((counter) => first?.counters[counter] !== undefined);
const countsOf = (lines: Reading[], counter: string) => lines.map(({ counters }) => counters[counter] ?? Number.NaN);

/** Through the run, or through each epoch. Ranks print out of turn, so a count may come again, but a new one is higher. */
function advances(counts: number[], epochs: (number | undefined)[]): boolean {
  const climbs = (own: number[]) => {
    const fresh = [...new Set(own)];
    return 4 * fresh.filter((count, index) => count < (fresh[index - 1] ?? count)).length < fresh.length;
  };
  const byEpoch = [...groupBy(counts.entries(), ([index]) => epochs[index]).values()].map((own) =>
    own.map(([, count]) => count),
  );
  const isByEpoch = byEpoch.some(varies) && byEpoch.every(climbs);
  return (
    isByEpoch || (varies(counts) && climbs(counts) && (!varies(epochs) || isSorted(counts) || byEpoch.some(varies)))
  );
}

const isSorted = (counts: number[]) => counts.every((count, index) => count >= (counts[index - 1] ?? count));

const isSteady = (counts: number[], epochs: (number | undefined)[]) =>
  !levelsOff(counts) &&
  counts.every((count, index) => count >= (counts[index - 1] ?? count) || epochs[index] !== epochs[index - 1]);

/** As the length of an episode does, once the task is learned. */
function levelsOff(counts: number[]): boolean {
  const stalled = counts.length - 1 - counts.findLastIndex((count) => count !== counts.at(-1));
  return 2 * stalled > counts.length + 1;
}

/** A global step that is printed again as an epoch begins is still a global step. */
function onlyPauses(counts: number[], epochs: (number | undefined)[]): boolean {
  return (
    counts.every((count, index) => count >= (counts[index - 1] ?? 0)) && new Set(counts).size > new Set(epochs).size
  );
}

/** As the batches of each evaluation do. Ranks that print out of turn fall back too, but not from the last to the first. */
function goesRound(counts: number[]): boolean {
  const least = counts.reduce((a, b) => Math.min(a, b));
  const most = counts.reduce((a, b) => Math.max(a, b));
  const falls = counts.flatMap((count, index) => (count < (counts[index - 1] ?? least) ? [index] : []));
  return (
    counts[0] === least &&
    falls.length > 0 &&
    falls.every((index) => counts[index] === least && counts[index - 1] === most)
  );
}

/** The name of a value that is whole and rises evenly, and so is a counter whatever it is called. */
function risingValue(lines: Reading[]): string | undefined {
  const [first] = lines;
  if (lines.length < 3 || !first || first.values.length < 2) return undefined;
  const risesEvenly = (name: string) => {
    const counts = [...new Set(lines.map(({ values }) => values.find(([own]) => own === name)?.[1] ?? Number.NaN))];
    const stride = (counts[1] ?? 0) - (counts[0] ?? 0);
    const isEven = counts.every((count, index) => count === (counts[0] ?? 0) + index * stride);
    // A time in whole seconds rises too, but not from the beginning.
    return counts.length > 2 && stride > 0 && isEven && counts.every(Number.isInteger) && (counts[0] ?? 0) <= stride;
  };
  return first.values.map(([name]) => name).find(risesEvenly);
}
