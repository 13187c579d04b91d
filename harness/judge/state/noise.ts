// How far apart two runs from one state come, in their live state and in their files.
import { patternOf } from "../../base/names.ts";
import type { Fingerprint, Inside, Save, Update } from "../../history/inside.ts";
import type { Trace } from "../../history/trace.ts";
import type { Comparison } from "../case.ts";
import { type Growth, gapAt, growthOf, MOST_FROM_ROUNDING } from "../noise.ts";
import { counterpartOf, gapOf, pairsOf, shareOf } from "./gap.ts";

export interface StateNoise {
  /** By the probe's names. Nothing, until two runs from one state have shown whether there is any. */
  live?: Map<string, Growth>;
  /** The largest gap by `savedKey`, which is infinite if one run lacked the key. Without an entry it is not known. */
  saved: Map<string, number>;
  /** The largest gap in the weights, as a share of their size. */
  noisiest: number;
  /** Two runs from one state saved tensors that differ as by rounding. */
  savesJitter: boolean;
  /** Two runs from the beginning have the same weights, to the last bit. Not known without the probe. */
  isExact?: boolean;
}

/** What two fingerprints are compared by. */
export interface Scale extends StateNoise {
  comparison: Comparison;
}

/** A sketch gives a gap only roughly, and noise grows unevenly. */
export const MARGIN = 20;
/** A number that goes through text or a narrower type on its way may come back this far off. */
export const ROUNDING = 1e-6;

export const savedKey = (path: string, name: string): string => `${patternOf(path)} ${name}`;

export interface Repeat {
  runs: Trace[];
  startsOver: boolean;
}

export function stateNoiseOf(repeats: Repeat[], reference: Trace, second?: Trace): StateNoise {
  const isExact = second && haveSameWeights(reference.inside, second.inside);
  const gaps = new Map<string, [turn: number, gap: number][]>();
  const saved = new Map<string, number>();
  let [isMeasured, noisiest, savesJitter] = [Boolean(isExact), 0, false];
  for (const { runs, startsOver } of repeats) {
    const [first, ...others] = runs as [Trace, ...Trace[]];
    for (const other of others) {
      const live = livePairs(first.inside, other.inside);
      const isChance = partedByChance(first.inside, other.inside, live);
      isMeasured ||= live.length > 0 && !(isChance && startsOver);
      for (const [a, b, turn] of isChance ? [] : live) {
        const known = gaps.get(a.name) ?? [];
        gaps.set(a.name, known);
        // Early training says little of how fast noise grows later, so all that it reached may be there at once.
        known.push([startsOver ? 0 : turn, gapOf(a, b)]);
        if (a.role === "trained") noisiest = Math.max(noisiest, shareOf(a, b));
      }
      for (const [key, a, b] of savedPairs(first, other)) {
        const gap = b ? gapOf(a, b) : Infinity;
        savesJitter ||= a.kind === "tensor" && gap > 0 && gap <= MOST_FROM_ROUNDING * a.size;
        const isLostSeed = isChance && a.kind === "tensor";
        if (!(isLostSeed && startsOver)) saved.set(key, Math.max(saved.get(key) ?? 0, isLostSeed ? 0 : gap));
      }
    }
  }
  // The earliest saves may agree even under noise, and say nothing of the later ones.
  const lastSaves = second && { ...second, inside: { ...second.inside, superseded: [] } };
  for (const [key, a, b] of lastSaves ? savedPairs(reference, lastSaves) : []) {
    // What undisturbed runs agree on has no noise: if restarts differ in it, they have lost it.
    if (a.kind === "tensor" && a.digest === b?.digest) saved.set(key, 0);
    if (!b) saved.set(key, Infinity);
  }
  const live = new Map([...gaps].map(([name, own]) => [name, growthOf(own)]));
  return { live: isMeasured ? live : undefined, saved, noisiest, savesJitter, isExact };
}

/** Not known, unless the probe followed both past their first update. */
export function haveSameWeights(one: Inside, other: Inside): boolean | undefined {
  const weights = livePairs(one, other).filter(([{ role }, , turn]) => role === "trained" && turn > 0);
  return weights.length > 0 ? weights.every(([a, b]) => a.digest === b.digest) : undefined;
}

function livePairs(first: Inside, other: Inside): [Fingerprint, Fingerprint, turn: number][] {
  // A job's updates are those of all its attempts, one after the other.
  const ofFirstAttempt = (updates: Update[] = []) => updates.filter(({ attempt }) => attempt === updates[0]?.attempt);
  return [...first.updates].flatMap(([worker, updates]) => {
    const others = ofFirstAttempt(other.updates.get(worker));
    return ofFirstAttempt(updates).flatMap(({ values }, turn) =>
      pairsOf(values, others[turn]?.values).map(([a, b]): [typeof a, typeof b, number] => [a, b, turn]),
    );
  });
}

function savedPairs(first: Trace, other: Trace): [key: string, Fingerprint, Fingerprint | undefined][] {
  const filesOf = ({ inside, artifacts }: Trace): Map<string, Save> =>
    new Map([
      ...inside.superseded.map((save, index) => [`${index} ${save.path}`, save] as const),
      ...[...inside.saves].map(([path, values]) => [path, { path, values }] as const),
      ...[...artifacts].flatMap(([path, { values }]) =>
        values ? [[`artifact ${path}`, { path, values }] as const] : [],
      ),
    ]);
  const others = filesOf(other);
  return [...filesOf(first)].flatMap(([id, { path, values }]) => {
    const theirs = others.get(id)?.values;
    return theirs ? values.map((value) => [savedKey(path, value.name), value, counterpartOf(value, theirs)]) : [];
  }) as ReturnType<typeof savedPairs>;
}

/** Two runs that began with other state or drew other numbers show a lost seed, which is no noise. */
function partedByChance(first: Inside, other: Inside, live: ReturnType<typeof livePairs>): boolean {
  const differing = live.flatMap(([a, b, turn]) => (turn === 0 && gapOf(a, b) > 0 ? a : []));
  if (differing.some(({ part, role }) => role === "trained" || part === "optimizer")) return true;
  const [own = []] = first.updates.values();
  const statesOf = (value: Fingerprint) =>
    new Set(own.flatMap(({ values }) => counterpartOf(value, values)?.digest ?? []));
  const drewOthers = differing.some((value) => value.part === "random" && statesOf(value).size > 1);
  const firstBatchesOf = ({ updates }: Inside) => String(updates.get(0)?.[0]?.batches);
  if (firstBatchesOf(first) !== firstBatchesOf(other)) return true;
  // A generator may be drawn from for something else than training, as for the samples that are shown.
  const isFarApart = ([a, b, turn]: (typeof live)[number]) =>
    (a.role === "trained" || (a.role === "gradients" && turn === 0)) && shareOf(a, b) > MOST_FROM_ROUNDING;
  return drewOthers && live.some(isFarApart);
}

/** Whether a live value is further from the wanted one than noise and the tolerance allow, `turn` updates after the seam. */
export function differs([wanted, got]: [Fingerprint, Fingerprint], scale: Scale, turn: number): boolean {
  const gap = gapOf(wanted, got);
  if (wanted.kind === "whole" || wanted.kind === "bytes") return gap > 0;
  return gap > Math.max(toleratedIn(wanted, scale), MARGIN * gapAt(scale.live?.get(wanted.name), turn));
}

/** Where the weights are noisy, rounding may now and then reach a tensor that was not seen to have any. */
export function toleratedIn({ kind, size }: Fingerprint, { comparison, noisiest }: Scale): number {
  const { absolute, relative } = comparison.tolerance;
  return absolute + size * Math.max(relative, kind === "tensor" ? Math.min(ROUNDING, MARGIN * noisiest) : 0);
}
