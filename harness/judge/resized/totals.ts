// Tensors as a whole, whether each rank has a copy or a shard.
import type { Fingerprint, Inside } from "../../history/inside.ts";

export type Totals = readonly [sum: number, squares: number];

/** Sums in double precision differ by this much with their order. */
export const EXACT = 1e-10;

/** A wrapper may give the model another name at another size, so all trained weights are one value. */
export const TRAINED = "the trained weights";

const add = (all: Totals[]): Totals => [
  all.reduce((sum, [own]) => sum + own, 0),
  all.reduce((sum, [, own]) => sum + own, 0),
];

/** As a share of their size. */
export function shareBetween([sum, squares]: Totals, [otherSum, otherSquares]: Totals): number {
  const most = Math.max(squares, otherSquares);
  if (most === 0) return 0;
  const scaleOfSums = Math.max(Math.abs(sum), Math.abs(otherSum), Math.sqrt(most));
  return Math.max(Math.abs(squares - otherSquares) / most, Math.abs(sum - otherSum) / scaleOfSums);
}

/** What each rank holds of one value at one update. A rank that has none of it has zeros. */
export function sharesOf({ updates }: Inside, index: number, name: string): Map<number, Totals> {
  const isIt = (value: Fingerprint) => (name === TRAINED ? value.role === "trained" : value.name === name);
  const totalsOf = (values: Fingerprint[] = []) => add(values.filter(isIt).map(({ totals }) => totals ?? [0, 0]));
  return new Map([...updates].sort(([a], [b]) => a - b).map(([rank, own]) => [rank, totalsOf(own[index]?.values)]));
}

const distinctOf = (shares: Map<number, Totals>): Totals[] =>
  [...shares.values()].filter((own, turn, all) => all.findIndex((other) => shareBetween(own, other) <= EXACT) === turn);

export const areCopies = (shares: Map<number, Totals>): boolean => distinctOf(shares).length === 1;

/** How far apart two wholes are. Shares that are equal are copies, or else shards that happen to be alike. */
export function gapBetween(one: Map<number, Totals>, other: Map<number, Totals>): number {
  const wholesOf = (shares: Map<number, Totals>) => [add(distinctOf(shares)), add([...shares.values()])];
  return Math.min(...wholesOf(one).flatMap((whole) => wholesOf(other).map((each) => shareBetween(whole, each))));
}
