import { groupBy } from "../../base/group-by.ts";
import type { Trace } from "../../history/trace.ts";

/** One value of a series. */
export interface Sample {
  /** `Infinity` for a closing value. */
  position: number;
  at: number;
  value: number;
}

/** A run's values by series. Several at one step are in rising order, since ranks print in any. */
export function samplesOf({ curves }: Trace): Map<string, Sample[]> {
  const samples = new Map<string, Sample[]>();
  for (const { points, closing } of curves) {
    const end = { position: Infinity, at: points.at(-1)?.at ?? 0, values: closing };
    for (const { position, at, values } of [...points, end]) {
      for (const [key, own] of values) {
        const known = samples.get(key) ?? [];
        samples.set(key, known);
        for (const value of rising(own)) known.push({ position, at, value });
      }
    }
  }
  return samples;
}

export const rising = (values: number[]): number[] => [...Float64Array.from(values).sort()];

/** Two runs' values at one step, and how many steps they had shared before it. */
export type Pair = [one: number, other: number, turn: number];

/** Two runs' values of one series, at the steps where both have as many. */
export function paired(first: Sample[] = [], second: Sample[] = []): Pair[] {
  const [ones, others] = [groupBy(first, positionOf), groupBy(second, positionOf)];
  const shared = [...ones].filter(([position, own]) => others.get(position)?.length === own.length);
  return shared.flatMap(([position, own], turn) =>
    own.map(({ value }, place): Pair => [value, others.get(position)?.[place]?.value as number, turn]),
  );
}

const positionOf = ({ position }: Sample) => position;

/** NaN is no distance from itself, and infinitely far from any number. */
export function distance(a: number, b: number): number {
  if (a === b || (Number.isNaN(a) && Number.isNaN(b))) return 0;
  return Number.isFinite(a) && Number.isFinite(b) ? Math.abs(a - b) : Infinity;
}

export const relativeDistance = (a: number, b: number): number =>
  distance(a, b) === 0 ? 0 : Math.min(2, distance(a, b) / Math.max(Math.abs(a), Math.abs(b)) || 2);

export const largest = (numbers: number[]): number => numbers.reduce((a, b) => Math.max(a, b), 0);

export const median = (numbers: number[]): number => rising(numbers)[numbers.length >> 1] ?? 0;

export function rangeOf(values: number[]): number {
  const finite = rising(values.filter(Number.isFinite));
  return (finite.at(-1) ?? 0) - (finite[0] ?? 0);
}

/** How many digits a series is printed with, as far as its values show. */
export interface Precision {
  decimals: number;
  digits: number;
}

export function precisionOf(values: number[]): Precision {
  const precision = { decimals: 0, digits: 0 };
  for (const value of values.filter((each) => Number.isFinite(each) && each !== 0)) {
    const [mantissa = "", exponent] = Math.abs(value).toExponential().split("e");
    const digits = mantissa.replace(".", "").length;
    precision.digits = Math.max(precision.digits, digits);
    precision.decimals = Math.max(precision.decimals, digits - 1 - Number(exponent));
  }
  return precision;
}

/** The worth of the last printed digit of a value. Whole numbers were not rounded. */
export function lastDigitOf(value: number, { decimals, digits }: Precision): number {
  if (decimals === 0) return 0;
  const magnitude = Number.isFinite(value) && value !== 0 ? Math.floor(Math.log10(Math.abs(value))) : -Infinity;
  return Math.max(10 ** -decimals, 10 ** (magnitude + 1 - digits));
}
