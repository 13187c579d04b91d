import { patternOf } from "../../base/names.ts";
import type { Fingerprint, Inside } from "../../history/inside.ts";
import type { Trace } from "../../history/trace.ts";
import type { Comparison } from "../case.ts";
import { gapOf, pairsOf, shareOf } from "./gap.ts";

/** What may be asked of a restart's live state and of its saves. */
export interface StateExpectation {
  /** The largest gap between two runs from one state, by live name and by `savedKey`. */
  noise: Map<string, number>;
  /** The largest such gap in any tensor, as a share of its size. */
  noisiest: number;
  /** The sorts of file that some restart read and then trained on. */
  read: Set<string>;
}

/** A sketch gives a gap only roughly, and noise grows unevenly. */
const MARGIN = 20;
/** Runs that drew other random numbers and still differ by less than this have only jittered. */
const JITTER = 1e-3;
/** A number that goes through text or a narrower type on its way may come back this far off. */
const ROUNDING = 1e-6;

export const savedKey = (path: string, name: string): string => `${patternOf(path)} ${name}`;

export function stateExpectationOf(repeated: Trace[][], restarts: Trace[]): StateExpectation {
  const noise = new Map<string, number>();
  let noisiest = 0;
  const note = (key: string, [a, b]: [Fingerprint, Fingerprint]) => {
    noise.set(key, Math.max(noise.get(key) ?? 0, gapOf(a, b)));
    if (a.role === "trained") noisiest = Math.max(noisiest, shareOf(a, b));
  };
  for (const [first, ...others] of repeated.map((runs) => runs.map(({ inside }) => inside))) {
    for (const other of others) {
      if (!first) continue;
      const live = livePairs(first, other);
      const isChance = partedByChance(first, other, live);
      // Noise comes from updates. Weights that differ before the first were left to chance, and not restored.
      const unrestored = differingAtStart(first, other).filter(({ part, role }) => part === "weights" && !role);
      const noisy = isChance ? [] : live.filter(([{ name }]) => !unrestored.some((value) => value.name === name));
      for (const pair of noisy) note(pair[0].name, pair);
      for (const [path, pair] of savedPairs(first, other))
        if (!isChance || pair[0].kind !== "tensor") note(savedKey(path, pair[0].name), pair);
    }
  }
  return { noise, noisiest, read: new Set(withWorkLeft(restarts).flatMap(({ read = [] }) => read.map(patternOf))) };
}

/** A restart with nothing left to do may read the run's results, to add to them. Those are no checkpoint. */
function withWorkLeft(restarts: Trace[]): Trace[] {
  const stepping = restarts.filter(({ curves }) => curves[0]?.points.length);
  return stepping.length > 0 ? stepping : restarts;
}

function livePairs(first: Inside, other: Inside): [Fingerprint, Fingerprint][] {
  return [...first.updates].flatMap(([rank, updates]) =>
    updates.flatMap(({ values }, index) => pairsOf(values, other.updates.get(rank)?.[index]?.values)),
  );
}

function savedPairs(first: Inside, other: Inside): [string, [Fingerprint, Fingerprint]][] {
  const left = [...first.saves].map(([path, values]) => ({ path, values, others: other.saves.get(path) }));
  const superseded = first.superseded.flatMap((save, index) => {
    const counterpart = other.superseded[index];
    return counterpart?.path === save.path ? { ...save, others: counterpart.values } : [];
  });
  return [...superseded, ...left].flatMap(({ path, values, others }) =>
    pairsOf(values, others).map((pair): [string, typeof pair] => [path, pair]),
  );
}

function differingAtStart(first: Inside, other: Inside): Fingerprint[] {
  const pairs = pairsOf(first.updates.get(0)?.[0]?.values, other.updates.get(0)?.[0]?.values);
  return pairs.flatMap(([a, b]) => (gapOf(a, b) > 0 ? a : []));
}

/** Two runs that began with other weights or drew other numbers show a lost seed, which is no noise. */
function partedByChance(first: Inside, other: Inside, live: [Fingerprint, Fingerprint][]): boolean {
  const differing = differingAtStart(first, other);
  if (differing.some(({ role }) => role === "trained")) return true;
  const drewOthers = differing.some(({ name }) => isDrawnFrom(name, first));
  const firstBatchesOf = ({ updates }: Inside) => String(updates.get(0)?.[0]?.batches);
  const hadOthers = firstBatchesOf(first) !== firstBatchesOf(other);
  return (drewOthers || hadOthers) && live.some(([a, b]) => a.role === "trained" && shareOf(a, b) > JITTER);
}

function isDrawnFrom(name: string, { updates }: Inside): boolean {
  const [own = []] = updates.values();
  const states = own.flatMap(({ values }) => values.filter((value) => value.part === "random" && value.name === name));
  return new Set(states.map(({ digest }) => digest)).size > 1;
}

export interface Scale extends StateExpectation {
  comparison: Comparison;
}

/**
 * The share by which a saved value that is no tensor may be off, or nothing if it says nothing. What two runs from one
 * state disagree on is a time, a path or the like. But where the weights jitter, so does a score, and about as little.
 */
export function slackOf(key: string, { kind, size }: Fingerprint, { noise, noisiest }: Scale): number | undefined {
  const gap = noise.get(key) ?? 0;
  if (kind === "float" && noisiest > 0) return gap <= JITTER * size ? MARGIN * JITTER : undefined;
  if (gap > 0) return undefined;
  return kind === "float" ? ROUNDING : 0;
}

/** Whether a value is further from the wanted one than noise and the tolerance allow. */
export function differs(key: string, [wanted, got]: [Fingerprint, Fingerprint], scale: Scale): boolean {
  const gap = gapOf(wanted, got);
  if (wanted.kind === "whole" || wanted.kind === "bytes") return gap > 0;
  const { absolute, relative } = scale.comparison.tolerance;
  // Where the weights are noisy, a tensor that was not seen to be may still be.
  const share = wanted.kind === "tensor" ? Math.max(relative, MARGIN * scale.noisiest) : relative;
  return gap > Math.max(absolute + share * wanted.size, MARGIN * (scale.noise.get(key) ?? 0));
}
