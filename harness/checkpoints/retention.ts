export interface Retention {
  /** By default all are kept. */
  keep?: number;
  /** Keep the best by this metric instead of the newest. The newest is kept as well: a restore needs it. */
  bestBy?: { metric: string; mode: "min" | "max" };
}

interface Candidate {
  iteration: number;
  metrics: Record<string, unknown>;
}

/** A metric by its name, or by a path into nested ones such as `eval/acc`. */
export function scoreOf(metrics: Record<string, unknown>, name: string): number | undefined {
  const own = metrics[name];
  if (typeof own === "number") return own;
  for (const [key, inner] of Object.entries(metrics)) {
    const holdsIt = name.startsWith(`${key}/`) && typeof inner === "object" && inner !== null;
    const score = holdsIt ? scoreOf(inner as Record<string, unknown>, name.slice(key.length + 1)) : undefined;
    if (score !== undefined) return score;
  }
  return undefined;
}

/** Best first. NaN and a missing score rank below any number, and the newer of two equals wins. */
export function ranked<Kept extends Candidate>(checkpoints: readonly Kept[], { bestBy }: Retention): Kept[] {
  const scored = checkpoints.map((checkpoint) => {
    const score = bestBy ? (scoreOf(checkpoint.metrics, bestBy.metric) ?? Number.NaN) : 0;
    return { checkpoint, isUnscored: Number(Number.isNaN(score)), badness: bestBy?.mode === "max" ? -score : score };
  });
  // A difference of two infinities or NaNs is NaN, which passes on to the next test as a tie does.
  scored.sort(
    (a, b) => a.isUnscored - b.isUnscored || a.badness - b.badness || b.checkpoint.iteration - a.checkpoint.iteration,
  );
  return scored.map(({ checkpoint }) => checkpoint);
}

/** The iterations whose checkpoints may go. The last in the list is the newest. */
export function surplus(checkpoints: readonly Candidate[], retention: Retention): number[] {
  if (retention.keep === undefined) return [];
  const beyond = ranked(checkpoints, retention).slice(retention.keep);
  return beyond.filter((checkpoint) => checkpoint !== checkpoints.at(-1)).map(({ iteration }) => iteration);
}
