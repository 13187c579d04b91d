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

/** Best first. One that lacks a numeric score ranks last, and the newer of two equals wins. */
export function ranked<Kept extends Candidate>(checkpoints: readonly Kept[], { bestBy }: Retention): Kept[] {
  const badness = ({ metrics }: Kept) => {
    const score = bestBy ? metrics[bestBy.metric] : 0;
    if (typeof score !== "number" || Number.isNaN(score)) return Infinity;
    return bestBy?.mode === "max" ? -score : score;
  };
  return checkpoints.toSorted((a, b) => badness(a) - badness(b) || b.iteration - a.iteration);
}

/** The iterations whose checkpoints may go. The last in the list is the newest. */
export function surplus(checkpoints: readonly Candidate[], retention: Retention): number[] {
  if (retention.keep === undefined) return [];
  const beyond = ranked(checkpoints, retention).slice(retention.keep);
  return beyond.filter((checkpoint) => checkpoint !== checkpoints.at(-1)).map(({ iteration }) => iteration);
}
