import type { Fingerprint, Update } from "../history/inside.ts";
import { counterpartOf, pairsOf } from "../judge/state/gap.ts";
import { differsAtSeam } from "../judge/state/lost.ts";
import { differs } from "../judge/state/noise.ts";
import type { Overlap } from "../judge/state/overlap.ts";
import type { Part } from "../model/parts.ts";

/** Each part at a restart's first updates. A part that was not followed there has no entry. */
export interface Grid {
  /** The number of the first of them, from 1. */
  first: number;
  rows: { part: Part; isSame: (boolean | undefined)[] }[];
}

const GRID_UPDATES = 12;

export function gridOf({ run, reference, start, scale }: Overlap): Grid {
  const isDrawnFrom = (value: Fingerprint) =>
    reference.some(({ values }) => (counterpartOf(value, values) ?? value).digest !== value.digest);
  const isSameAt = (part: Part, { values, batches }: Update, turn: number) => {
    const wanted = reference[start + turn];
    if (part === "data") return batches.length > 0 ? wanted?.batches.at(-1) === batches.at(-1) : undefined;
    const own =
      wanted?.values.filter((value) => value.part === part && (part !== "random" || isDrawnFrom(value))) ?? [];
    const pairs = pairsOf(own, values);
    if (part === "optimizer" && turn === 0 && pairs.length < own.length) return false;
    const isWrong = (pair: (typeof pairs)[number]) =>
      turn === 0 ? differsAtSeam(...pair) : differs(pair, scale, turn);
    return pairs.length > 0 ? !pairs.some(isWrong) : undefined;
  };
  const rows = (["weights", "optimizer", "schedule", "random", "data"] as const).map((part) => ({
    part,
    isSame: run.slice(0, GRID_UPDATES).map((update, turn) => isSameAt(part, update, turn)),
  }));
  return { first: start + 1, rows: rows.filter(({ isSame }) => isSame.some((each) => each !== undefined)) };
}
