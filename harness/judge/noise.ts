// Noise starts small and grows, as rounding spreads through updates. So it is kept by how long two runs have been apart.

/** Two runs from one state that differ at once by more than this share drew something anew. That is no noise. */
export const MOST_FROM_ROUNDING = 3e-3;

/** For each step since two runs from one state began, the largest gap between them so far. */
export type Growth = number[];

export function growthOf(gaps: Iterable<readonly [turn: number, gap: number]>): Growth {
  const growth: Growth = [];
  for (const [turn, gap] of gaps) growth[turn] = Math.max(growth[turn] ?? 0, gap);
  let most = 0;
  return Array.from(growth, (gap = 0) => {
    most = Math.max(most, gap);
    return most;
  });
}

/** Noise sets in sooner in one run than in another, so this looks well ahead. */
export const gapAt = (growth: Growth | undefined, turn: number): number =>
  growth?.[Math.min(2 * turn + 3, growth.length - 1)] ?? 0;
