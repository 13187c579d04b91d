import type { Fingerprint, Inside, Update } from "../../history/inside.ts";
import type { Part } from "../../model/parts.ts";
import { counterpartOf, gapOf, pairsOf, shareOf } from "../state/gap.ts";
import { type Lost, lostIn, type Overlap } from "../state/lost.ts";
import { differs, type Scale } from "../state/noise.ts";

/** Each part at a restart's first updates. A part that was not followed there has no entry. */
export interface Grid {
  /** The number of the first of them, from 1. */
  first: number;
  rows: { part: Part; isSame: (boolean | undefined)[] }[];
}

export interface LiveOutcome {
  lost: Lost[];
  /** The weights that differ first, after how many updates of the reference, and by what share of their size at most. */
  parted?: { keys: string[]; after: number; share: number };
  /** How many updates began with the right weights, where those had been learned. */
  matched: number;
  grid: Grid;
}

const GRID_UPDATES = 12;

/** Nothing, unless the restart can be laid beside the reference. `isSameRun` lets that be done by its end alone. */
export function compareLive(run: Inside, reference: Inside, scale: Scale, isSameRun: boolean): LiveOutcome | undefined {
  const ranks = [...run.updates].sort(([a], [b]) => a - b);
  const outcomes = ranks.flatMap(([rank, updates]) => {
    const wanted = reference.updates.get(rank) ?? [];
    const start = startOf(updates, wanted, isSameRun);
    if (start === undefined) return [];
    const outcome = compareRank(updates, wanted, start, scale);
    return [ranks.length > 1 ? { ...outcome, lost: outcome.lost.map((lost) => ({ ...lost, rank })) } : outcome];
  });
  // One rank's fault reaches the others through the gradients.
  const isNamed = ({ lost }: LiveOutcome) => lost.some(({ part }) => part !== "other");
  const chosen = outcomes.find(isNamed) ?? outcomes.find(({ parted }) => parted) ?? outcomes[0];
  return chosen && { ...chosen, parted: chosen.parted ?? outcomes.find(({ parted }) => parted)?.parted };
}

const trainedOf = (update: Update | undefined) => update?.values.filter(({ role }) => role === "trained") ?? [];

/** The weights say where it picked up. Under a warm-up, the first updates may leave them as they were. */
function startOf(run: Update[], reference: Update[], isSameRun: boolean): number | undefined {
  const byEnd = reference.length - run.length;
  const matching = reference.flatMap((update, index) => {
    const pairs = pairsOf(trainedOf(update), trainedOf(run[0]));
    return pairs.length > 0 && pairs.every(([a, b]) => gapOf(a, b) === 0) ? index : [];
  });
  const [nearest] = matching.sort((a, b) => Math.abs(a - byEnd) - Math.abs(b - byEnd));
  const isAsNew = nearest === 0 && byEnd > 0 && isSameRun;
  const isAstray = nearest !== undefined && byEnd > 0 && isRestoredTo(run[0], reference[byEnd], reference[nearest]);
  if (isAstray) return byEnd;
  if (nearest !== undefined && !isAsNew) return nearest;
  return isSameRun && byEnd > 0 && trainedOf(reference[byEnd]).length > 0 ? byEnd : undefined;
}

/**
 * Whether generators and schedulers came back as they were at one update, and not at the other. A save copies those at
 * once, but may write its tensors later. The rate says nothing, since it may be worked out from a wrong step.
 */
function isRestoredTo(first: Update | undefined, one: Update | undefined, other: Update | undefined): boolean {
  const restored = first?.values.filter(({ part, role }) => (part === "random" || part === "schedule") && !role) ?? [];
  const isAsIn = (update: Update | undefined, value: Fingerprint) =>
    counterpartOf(value, update?.values)?.digest === value.digest;
  const telling = restored.filter((value) => isAsIn(one, value) !== isAsIn(other, value));
  return telling.length > 0 && telling.every((value) => isAsIn(one, value));
}

function compareRank(run: Update[], reference: Update[], start: number, scale: Scale): LiveOutcome {
  const last = reference.findLast(({ values }) => values.length > 0);
  // A frozen model that differs matters only if that shows in what is learned.
  const isLearned = (value: Fingerprint) =>
    value.part === "weights" &&
    counterpartOf(value, reference[0]?.values)?.digest !== counterpartOf(value, last?.values)?.digest;
  const learned = (reference[start]?.values ?? []).filter(isLearned).map(({ name }) => name);
  const pairsAt = (index: number) => pairsOf(reference[start + index]?.values, run[index]?.values);
  const weightsAt = (index: number) =>
    pairsAt(index).filter(([{ name }]) => learned.includes(name) && !scale.comparison.ignore.includes(name));
  const wrong = run.map((_, index) => weightsAt(index).filter((pair) => differs(pair[0].name, pair, scale)));
  const index = wrong.findIndex(({ length }) => length > 0);
  const overlap: Overlap = { run, reference, start, scale, parting: index < 0 ? run.length : index };
  const moves = (pair: [Fingerprint, Fingerprint]) => {
    const initial = counterpartOf(pair[0], reference[0]?.values);
    return initial !== undefined && differs(initial.name, [initial, pair[1]], scale);
  };
  return {
    lost: lostIn(overlap),
    parted: wrong[index] && {
      keys: namesOf(wrong[index].map(([value]) => value)),
      after: start + index,
      share: wrong.flat().reduce((most, pair) => Math.max(most, shareOf(...pair)), 0),
    },
    matched: run.slice(0, overlap.parting).filter((_, each) => weightsAt(each).some(moves)).length,
    grid: gridOf(overlap),
  };
}

/** A model's buffers go astray with it, and are named only where they alone do. */
function namesOf(weights: Fingerprint[]): string[] {
  const parameters = weights.filter(({ role }) => role !== "buffers");
  return (parameters.length > 0 ? parameters : weights).map(({ name }) => name);
}

function gridOf({ run, reference, start, scale }: Overlap): Grid {
  const shown = run.slice(0, GRID_UPDATES);
  const isDrawnFrom = (value: Fingerprint) =>
    reference.some(({ values }) => (counterpartOf(value, values) ?? value).digest !== value.digest);
  const isSameAt = (part: Part, { values, batches }: Update, index: number) => {
    const wanted = reference[start + index];
    if (part === "data") return batches.length > 0 ? wanted?.batches.at(-1) === batches.at(-1) : undefined;
    const own =
      wanted?.values.filter((value) => value.part === part && (part !== "random" || isDrawnFrom(value))) ?? [];
    const pairs = pairsOf(own, values);
    if (part === "optimizer" && index === 0 && pairs.length < own.length) return false;
    return pairs.length > 0 ? !pairs.some((pair) => differs(pair[0].name, pair, scale)) : undefined;
  };
  const rows = (["weights", "optimizer", "schedule", "random", "data"] as const).map((part) => ({
    part,
    isSame: shown.map((update, index) => isSameAt(part, update, index)),
  }));
  return { first: start + 1, rows: rows.filter(({ isSame }) => isSame.some((each) => each !== undefined)) };
}
