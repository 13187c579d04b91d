import type { Fingerprint } from "../../history/inside.ts";

/** About how far apart two values are. A difference that their samples miss is the least that there can be. */
export function gapOf(a: Fingerprint, b: Fingerprint): number {
  if (a.digest === b.digest) return 0;
  return Math.hypot(...a.sketch.map((value, index) => value - (b.sketch[index] ?? 0))) || Number.MIN_VALUE;
}

export const shareOf = (a: Fingerprint, b: Fingerprint): number => gapOf(a, b) / (Math.max(a.size, b.size) || 1);

export const counterpartOf = ({ name, kind }: Fingerprint, among: Fingerprint[] = []): Fingerprint | undefined =>
  among.find((other) => other.name === name && (other.kind === "tensor") === (kind === "tensor"));

/** Each wanted value that the other side has too, with that one. */
export function pairsOf(wanted: Fingerprint[] = [], got: Fingerprint[] = []): [Fingerprint, Fingerprint][] {
  return wanted.flatMap((value): [Fingerprint, Fingerprint][] => {
    const other = counterpartOf(value, got);
    return other ? [[value, other]] : [];
  });
}
