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

type Metrics = Record<string, unknown>;

/** What was reported under a name, or under a path into nested metrics such as `eval/acc`. Null counts as nothing. */
function reportedAs(metrics: Metrics, name: string): unknown[] {
  return Object.entries(metrics).flatMap(([key, value]) => {
    if (value === null || value === undefined) return [];
    if (key === name) return [value];
    const holdsIt = name.startsWith(`${key}/`) && typeof value === "object";
    return holdsIt ? reportedAs(value as Metrics, name.slice(key.length + 1)) : [];
  });
}

/** NaN is no score. */
export function scoreOf(metrics: Metrics, name: string): number | undefined {
  const score = reportedAs(metrics, name).find((value) => typeof value === "number");
  return Number.isNaN(score) ? undefined : score;
}

/** What stands in the score's place, if it is no number and so cannot be ranked. */
export function unusableScore(metrics: Metrics, { bestBy }: Retention): unknown {
  const reported = bestBy ? reportedAs(metrics, bestBy.metric) : [];
  return reported.some((value) => typeof value === "number") ? undefined : reported[0];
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
  const { keep, bestBy } = retention;
  if (keep === undefined) return [];
  // With nothing to rank by, any of them may be the best.
  if (bestBy && checkpoints.every(({ metrics }) => scoreOf(metrics, bestBy.metric) === undefined)) return [];
  // So may one that an older release committed with text for a score.
  const mayGo = (checkpoint: Candidate) =>
    checkpoint !== checkpoints.at(-1) && unusableScore(checkpoint.metrics, retention) === undefined;
  return ranked(checkpoints, retention)
    .slice(keep)
    .filter(mayGo)
    .map(({ iteration }) => iteration);
}
