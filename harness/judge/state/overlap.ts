// Finds the update of the run that a restart was cut from at which it picked up, and lays the two beside each other.
import type { Fingerprint, Update } from "../../history/inside.ts";
import { pointsOf, type Trace } from "../../history/trace.ts";
import { counterpartOf, gapOf, pairsOf } from "./gap.ts";
import { differs, type Scale } from "./noise.ts";

/** One worker's restart, laid beside an earlier run. */
export interface Overlap {
  reference: Update[];
  run: Update[];
  /** The reference's index of the restart's first update. That moment is the seam. */
  start: number;
  /** The weights say so, or the end does. Otherwise all that is known is that they are those of no update. */
  isPlaced: boolean;
  /** At each of the restart's updates, the learned weights that differ. */
  wrong: [Fingerprint, Fingerprint][][];
  /** The restart's index of the first update that began with other weights, or its length. */
  parting: number;
  scale: Scale;
}

/** A restart may be laid beside the reference. It is known to go on from `cutFrom`, at about the reference's step `pickUp`. */
type Earlier = { reference: Trace; cutFrom?: Trace; pickUp: number };

export function overlapsOf(run: Trace, { reference, cutFrom, pickUp }: Earlier, scale: Scale): Overlap[] {
  const position = pointsOf(reference)[pickUp]?.position ?? Infinity;
  const workers = [...run.inside.updates].sort(([a], [b]) => a - b);
  return workers.flatMap(([worker, updates]) => {
    // The weights say where, and only in the run that it was cut from can they be missed.
    const found = [...new Set([reference, cutFrom ?? reference])].flatMap((earlier) => {
      const wanted = earlier.inside.updates.get(worker) ?? [];
      const expected = expectedStart(updates, earlier, worker, position);
      const start = startByWeights(updates, wanted, expected ?? wanted.length, earlier === cutFrom);
      if (start !== undefined) return { wanted, start, isPlaced: true };
      const isMissed = earlier === cutFrom && expected && trainedOf(wanted[expected]).length > 0;
      return isMissed ? { wanted, start: expected, isPlaced: !earlier.wasKilled } : [];
    });
    return found[0] ? overlapOf(updates, found[0], scale) : [];
  });
}

/** How many updates a run that was killed had made, when it had the weights that this one begins with. */
export function updatesBefore({ inside }: Trace, killed: Trace): number | undefined {
  const wanted = killed.wasKilled ? (killed.inside.updates.get(0) ?? []) : [];
  const update = wanted[startByWeights(inside.updates.get(0) ?? [], wanted, 0, false) ?? -1];
  return update && update.step - 1;
}

/** Whether a run ends with weights that the reference never had. */
export function hasDrifted({ inside }: Trace, reference: Trace): boolean {
  const last = inside.updates.get(0)?.findLast((update) => trainedOf(update).length > 0);
  return last !== undefined && startByWeights([last], reference.inside.updates.get(0) ?? [], 0, false) === undefined;
}

/** By its end. A run that was killed has none, and must have been followed past the save that the restart went on from. */
function expectedStart(run: Update[], earlier: Trace, worker: number, position: number): number | undefined {
  const wanted = earlier.inside.updates.get(worker) ?? [];
  if (!earlier.wasKilled) return Math.max(0, wanted.length - run.length);
  const steps = pointsOf(earlier).filter(({ values }) => values.size > 0);
  const before = steps.filter((step) => step.position < position).length;
  const estimate = Math.min(Math.round((before * wanted.length) / steps.length), wanted.length - 1);
  const savings = new Set(earlier.inside.savings.get(worker)?.map(({ attempt, step }) => `${attempt} ${step + 1}`));
  const saved = [...wanted.entries()].flatMap(([index, { attempt, step }]) =>
    savings.has(`${attempt} ${step}`) ? index : [],
  );
  const isPast = before < steps.length - 1;
  // The probe does not see every save of a program that saves at each step.
  const savesSeldom = wanted.length > 2 * steps.length || saved.at(-1) === wanted.length - 1;
  if (saved.length > 0 && (isPast || savesSeldom)) return nearestTo(estimate, saved);
  return isPast && wanted.every(({ values }) => values.length > 0) ? estimate : undefined;
}

const nearestTo = (target: number, indexes: number[]): number | undefined =>
  indexes.toSorted((a, b) => Math.abs(a - target) - Math.abs(b - target))[0];

const trainedOf = (update: Update | undefined) => update?.values.filter(({ role }) => role === "trained") ?? [];

/** Under a warm-up, the first updates may leave the weights as they were, so the nearest match counts. */
function startByWeights(run: Update[], reference: Update[], expected: number, goesOn: boolean): number | undefined {
  const first = trainedOf(run[0]);
  const matching = reference.flatMap((update, index) => {
    const pairs = pairsOf(trainedOf(update), first);
    return pairs.length > 0 && pairs.every(([a, b]) => gapOf(a, b) === 0) ? index : [];
  });
  const nearest = nearestTo(expected, matching);
  if (nearest === undefined || expected === 0) return nearest;
  if (isRestoredTo(run[0], reference[expected], reference[nearest])) return expected;
  // A restart that goes on in mid-run with the weights of the beginning has not loaded them.
  return nearest === 0 && goesOn ? undefined : nearest;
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

/** Whether the value changes as the run trains, as a frozen model does not. */
export function isLearned(value: Fingerprint, reference: Update[]): boolean {
  const last = reference.findLast(({ values }) => counterpartOf(value, values));
  const [before, after] = [reference[0], last].map((update) => counterpartOf(value, update?.values)?.digest);
  return value.part === "weights" && before !== after;
}

type Seam = Pick<Overlap, "start" | "isPlaced"> & { wanted: Update[] };

export function overlapOf(updates: Update[], { wanted, start, isPlaced }: Seam, scale: Scale): Overlap {
  // A job's later attempt went back to a save, and does not carry on where the one before it died.
  const reference = wanted.slice(0, wanted.findLastIndex(({ attempt }) => attempt === wanted[start]?.attempt) + 1);
  const run = updates.slice(0, isPlaced ? reference.length - start : 1);
  const counts = (value: Fingerprint) => value.role !== "buffers" && !scale.comparison.ignore.includes(value.name);
  const learned = reference[start]?.values.filter((value) => counts(value) && isLearned(value, reference)) ?? [];
  const wrong = run.map(({ values }, turn) =>
    pairsOf(reference[start + turn]?.values, values).filter(
      (pair) => learned.some(({ name }) => name === pair[0].name) && differs(pair, scale, turn),
    ),
  );
  const index = wrong.findIndex(({ length }) => length > 0);
  return { reference, run, start, isPlaced, wrong, parting: index < 0 ? run.length : index, scale };
}
