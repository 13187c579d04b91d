// Did it come back, at another number of ranks? Each rank then holds other shards, so tensors are compared as wholes.
import type { Fingerprint, Inside } from "../../history/inside.ts";
import type { Invariants } from "../resized/invariants.ts";
import { compareSamples, directionOf } from "../resized/sample-order.ts";
import { areCopies, EXACT, gapBetween, shareBetween, sharesOf, TRAINED } from "../resized/totals.ts";
import type { Lost } from "../state/lost.ts";
import { type Answer, differences, type Source, STATE_DIFFERS, unknown } from "./answer.ts";

interface Resize {
  run: Inside;
  reference: Inside;
  /** The undisturbed run of the restart's size. It shows which values every rank has a copy of. */
  resized: Inside;
  invariants: Invariants;
}

const valuesAt = ({ updates }: Inside, index: number): Fingerprint[] =>
  [...updates.values()].flatMap((own) => own[index]?.values ?? []);
const namesOf = (values: Fingerprint[]) => [...new Set(values.map(({ name }) => name))];

export const compareResized: Source = ({ run: { inside: run }, pairings: [primary], expectation }) => {
  const { invariants, resized, comparison } = expectation;
  if (!primary || !resized || !invariants?.isProbed || !run.updates.get(0)?.length) return [];
  const reference = expectation.reference.inside;
  const resize = { run, reference, resized: resized.inside, invariants };
  const updates = reference.updates.get(0) ?? [];
  const expected = Math.round((primary.alignment.pickUp * updates.length) / primary.reference.points.length);
  const gapAt = (index: number, turn = 0) =>
    gapBetween(sharesOf(reference, index, TRAINED), sharesOf(run, turn, TRAINED));
  const matching = [...updates.keys()].filter((index) => gapAt(index) <= EXACT);
  const [start] = matching.sort((a, b) => Math.abs(a - expected) - Math.abs(b - expected));
  if (expected === 0 && !start) return [];

  // Where a step is another number of samples, the restart may count its steps anew.
  const pickUp = !invariants.hasSameSteps && updates.length === primary.reference.points.length ? start : undefined;
  const keys = namesOf(valuesAt(run, 0).filter(({ role }) => role === "trained"));
  const rank = start ? rankApart(TRAINED, start, resize) : undefined;
  const lost: Lost[] =
    start && rank === undefined
      ? [...lostTensors(start, resize), ...lostRates(start, resize)]
      : [{ part: "weights", keys, how: start === 0 ? "as at the start" : "different", rank }];
  if (!start || lost.length > 0) {
    const certain = lost.map((each) => ({ ...each, isCertain: true }));
    return [{ ...STATE_DIFFERS, lost: certain, pickUp: pickUp || undefined }];
  }

  const seam: Answer = { is: "same", isLearned: true, steps: [start], pickUp };
  const { sampleOrder, slackOfWeights } = invariants;
  const samples = sampleOrder && compareSamples(run, start, sampleOrder);
  if (sampleOrder && typeof samples === "object") {
    const data: Lost = { part: "data", keys: [], how: directionOf(run, start, sampleOrder) };
    const isAllowed = comparison.allow?.includes("data");
    return [seam, isAllowed ? unknown("allowed") : { is: "different", problem: samples, lost: [data] }];
  }
  const unfollowed: Answer[] = samples ? [] : [unknown("size")];
  if (slackOfWeights === undefined) return [seam, ...unfollowed];
  const shared = Math.min(run.updates.get(0)?.length ?? 0, updates.length - start);
  const gaps = Array.from({ length: shared }, (_, turn) => gapAt(start + turn, turn));
  const parting = gaps.findIndex((gap) => gap > Math.max(slackOfWeights, comparison.tolerance.relative));
  if (parting < 0) return [{ ...seam, steps: gaps.map((_, turn) => start + turn) }, ...unfollowed];
  const difference = { keys, after: start + parting, share: Math.max(...gaps) };
  return [seam, ...differences({ kind: "diverged", subject: "weights", ...difference })];
};

/** The first rank that lacks its part, or whose copy is not the saved one. */
function rankApart(name: string, start: number, { run, reference, resized }: Resize): number | undefined {
  const shares = sharesOf(run, 0, name);
  const usual = sharesOf(resized, Math.min(start, (resized.updates.get(0)?.length ?? 1) - 1), name);
  const isEmpty = ([rank, [, squares]]: [number, readonly [number, number]]) =>
    squares === 0 && Boolean(usual.get(rank)?.[1]);
  const saved = [...sharesOf(reference, start, name).values()];
  if (saved.every(([, squares]) => squares === 0)) return undefined;
  const [empty] = [...shares].find(isEmpty) ?? [];
  if (empty !== undefined || !areCopies(usual) || areCopies(shares)) return empty;
  return [...shares].find(([, own]) => saved.every((each) => shareBetween(own, each) > EXACT))?.[0];
}

/** Optimizer state, and weights that no optimizer trains. Buffers are left out, since each rank computes its own. */
function lostTensors(start: number, resize: Resize): Lost[] {
  const { run, reference, resized } = resize;
  const atBothSizes = new Set(namesOf(valuesAt(resized, (resized.updates.get(0)?.length ?? 0) > 1 ? 1 : 0)));
  return (["optimizer", "weights"] as const).flatMap((part): Lost[] => {
    const wanted = valuesAt(reference, start).filter((value) => value.part === part && value.totals && !value.role);
    const wrong = namesOf(wanted).flatMap((name) => {
      if (!atBothSizes.has(name)) return [];
      const shares = sharesOf(run, 0, name);
      const rank = rankApart(name, start, resize);
      const isCount = isCountOfSteps(name, start, reference);
      const isOff = !isCount && gapBetween(sharesOf(reference, start, name), shares) > EXACT;
      return rank !== undefined || isOff ? { name, rank, isEmpty: shares.get(rank ?? 0)?.[1] === 0 } : [];
    });
    const [first] = wrong;
    if (!first) return [];
    const keys = wrong.map(({ name }) => name);
    const rank = run.updates.size > 1 ? first.rank : undefined;
    return [{ part, keys, rank, how: first.isEmpty ? "empty" : "different" }];
  });
}

/** One whole number for each parameter. A sharded parameter has it on every rank, so its totals depend on the cut. */
function isCountOfSteps(name: string, start: number, reference: Inside): boolean {
  return valuesAt(reference, start).some(({ name: own, count = 0, totals: [sum, squares] = [0, 0] }) => {
    return own === name && sum === count * start && squares === count * start ** 2;
  });
}

/** A rate may rightly follow the number of ranks, so that of either undisturbed run will do. */
function lostRates(start: number, { run, reference, resized, invariants }: Resize): Lost[] {
  const ratesAt = (inside: Inside, index: number) => valuesAt(inside, index).filter(({ role }) => role === "rate");
  for (const [rank, updates] of run.updates) {
    // With other steps, the schedule may rightly be laid out anew.
    for (const [turn, { values }] of updates.slice(0, invariants.hasSameSteps ? undefined : 1).entries()) {
      const accepted = [...ratesAt(reference, start + turn), ...ratesAt(resized, start + turn)];
      const isWrong = ({ name, size }: Fingerprint) => {
        const own = accepted.filter((rate) => rate.name === name);
        return own.length > 0 && own.every((rate) => Math.abs(rate.size - size) > 1e-6 * rate.size);
      };
      const isScheduled = turn === 0 || ratesAgree(ratesAt(reference, start + turn), ratesAt(resized, start + turn));
      const keys = isScheduled ? namesOf(values.filter((value) => value.role === "rate" && isWrong(value))) : [];
      if (keys.length > 0)
        return [{ part: "schedule", keys, how: "different", rank: run.updates.size > 1 ? rank : undefined }];
    }
  }
  return [];
}

/** If they do not, the rate follows the loss or the size, and only its first value can be known. */
const ratesAgree = (one: Fingerprint[], other: Fingerprint[]) => one[0]?.digest === other[0]?.digest;
