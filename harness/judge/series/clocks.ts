import { distance, largest, type Pair, paired, relativeDistance, type Sample } from "./samples.ts";

/** Runs of one series from one state. */
export interface Repeats {
  normal: Sample[][];
  slowed: Sample[][];
}

const DAY_MS = 86_400_000;
/** Milliseconds in each unit that a clock may count in. */
const UNITS = [1e-6, 1e-3, 1, 1000, 60_000, 3_600_000];

/** Whether slowing the program moved the series, as it moves a duration, a speed or the time so far. */
export function followsSlowing({ normal, slowed }: Repeats): boolean {
  const [first, second] = normal;
  const pairs = paired(first, slowed[0]);
  const others = paired(second ?? first, slowed[0]);
  const spread = largest(paired(first, second).map(([a, b]) => distance(a, b)));
  const isFarOff = (some: typeof pairs) => some.some(([a, b]) => distance(a, b) > 4 * spread && isMuch(a, b, 0.1));
  if (second && (isFarOff(pairs) || isFarOff(increments(pairs)))) return true;
  // On a busy machine two normal runs differ widely too, but not all one way.
  return (
    (isStretched(pairs) && isStretched(others)) || (isStretched(increments(pairs)) && isStretched(increments(others)))
  );
}

const isMuch = (a: number, b: number, share: number) => Number.isFinite(a + b) && relativeDistance(a, b) > share;

function isStretched(pairs: Pair[]): boolean {
  const moved = pairs.filter(([a, b]) => isMuch(a, b, 0.5));
  const grown = moved.filter(([a, b]) => Math.abs(b) > Math.abs(a)).length;
  const oneWay = Math.max(grown, moved.length - grown);
  return oneWay >= 3 && oneWay >= 0.75 * pairs.length;
}

function increments(pairs: Pair[]): Pair[] {
  const steps = pairs.slice(1).map(([a, b, turn], index): Pair => {
    const [earlierA = 0, earlierB = 0] = pairs[index] ?? [];
    return [a - earlierA, b - earlierB, turn];
  });
  // Only a series that never turns back can be a sum of durations.
  return steps.every(([a, b]) => a >= 0 && b >= 0) ? steps : [];
}

/** Whether it is the time of day, in any unit. */
export function isTimestamp(samples: Sample[]): boolean {
  return UNITS.some((unit) => samples.every(({ value, at }) => at > DAY_MS && Math.abs(value * unit - at) < DAY_MS));
}

/** Whether it rises or falls by as much as the time between its own lines, or is that time. */
export function tracksTime(samples: Sample[]): boolean {
  const [first] = samples;
  const last = samples.at(-1);
  const elapsedMs = (last?.at ?? 0) - (first?.at ?? 0);
  if (!first || !last || samples.length < 3 || elapsedMs < 50) return false;
  const changes = samples.slice(1).map(({ value }, index) => value - (samples[index] as Sample).value);
  const isMonotonic = changes.every((change) => change >= 0) || changes.every((change) => change <= 0);
  const isEven = samples.every(({ value, at }) => {
    const share = (value - first.value) / (last.value - first.value);
    return Math.abs(share - (at - first.at) / elapsedMs) < 0.2;
  });
  const isElapsed = (amount: number) => [1, 1000].some((unit) => relativeDistance(amount * unit, elapsedMs) < 0.15);
  return isMonotonic && isEven && isElapsed(Math.abs(last.value - first.value));
}
