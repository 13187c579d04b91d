import type { Fingerprint } from "../../history/inside.ts";

/** About how far apart two values are. A difference that their samples miss is the least that there can be. */
export function gapOf(a: Fingerprint, b: Fingerprint): number {
  if (a.digest === b.digest) return 0;
  return Math.hypot(...a.sketch.map((value, index) => value - (b.sketch[index] ?? 0))) || Number.MIN_VALUE;
}

export const shareOf = (a: Fingerprint, b: Fingerprint): number => gapOf(a, b) / (Math.max(a.size, b.size) || 1);

/** A save may have thousands of keys. */
const indexes = new WeakMap<Fingerprint[], Map<string, Fingerprint>>();

/** A float that is whole may be written without its point, and a resume may build a thing under another name. */
export function counterpartOf(value: Fingerprint, among: Fingerprint[] = []): Fingerprint | undefined {
  const { name, kind, part, role, digest } = value;
  // A checkpoint may also have thousands of files with one key each, and an index of each would outweigh them.
  if (among.length === 1 && among[0]?.name === name && among[0].kind === kind) return among[0];
  const index = indexes.get(among) ?? new Map(among.map((each) => [`${each.kind} ${each.name}`, each]));
  indexes.set(among, index);
  const named = [kind, ...(kind === "tensor" ? [] : ["float", "logged", "whole"])].map((each) =>
    index.get(`${each} ${name}`),
  );
  const isRenamed = (other: Fingerprint) => other.part === part && other.role === role && other.digest === digest;
  return named.find(Boolean) ?? (part && kind === "tensor" ? among.find(isRenamed) : undefined);
}

/** Each wanted value that the other side has too, with that one. */
export function pairsOf(wanted: Fingerprint[] = [], got: Fingerprint[] = []): [Fingerprint, Fingerprint][] {
  return wanted.flatMap((value): [Fingerprint, Fingerprint][] => {
    const other = counterpartOf(value, got);
    return other ? [[value, other]] : [];
  });
}
