// Did it come back? The live state just before the restart's first update, beside the same moment of the run that it was cut from.
import { counterpartOf } from "../state/gap.ts";
import { type Lost, lostIn } from "../state/lost.ts";
import type { Overlap } from "../state/overlap.ts";
import { type Answer, type Source, STATE_DIFFERS, unknown } from "./answer.ts";

export const compareSeam: Source = ({ overlaps, expectation: { comparison } }) => {
  if (overlaps.length === 0) return [];
  const all = lostByWorkers(overlaps);
  const isAllowed = ({ part }: Lost) => comparison.allow?.includes(part);
  const lost = all.filter((each) => !isAllowed(each));
  const isExcused = all.some(isAllowed) && !lost.some(({ part }) => part === "random" || part === "data");
  // What follows an allowed loss cannot show that another one is harmless.
  const isLost = lost.some(({ isCertain, isLikely }) => isCertain || (isLikely && isExcused));
  const answer: Answer = isLost
    ? { ...STATE_DIFFERS, lost }
    : { is: "same", isLearned: overlaps.some(hasLearned), lost };
  return isExcused ? [answer, unknown("allowed")] : [answer];
};

/** One worker's fault reaches the others through the gradients, so each part is told of the first that lacks it. */
function lostByWorkers(overlaps: Overlap[]): Lost[] {
  const hosts = new Set(overlaps.map(({ run }) => run[0]?.host));
  const ranks = new Set(overlaps.map(({ run }) => run[0]?.rank));
  const byWorker = overlaps.map((overlap) => {
    const { rank, host } = overlap.run[0] ?? {};
    const who = { ...(ranks.size > 1 && { rank }), ...(hosts.size > 1 && ranks.size < overlaps.length && { host }) };
    return lostIn(overlap).map((lost) => ({ ...lost, ...who }));
  });
  const all = byWorker.flatMap((own, worker) =>
    own.filter(({ part }) => !byWorker.slice(0, worker).some((earlier) => earlier.some((lost) => lost.part === part))),
  );
  const named = all.filter(({ part, isLikely }) => part !== "other" || isLikely);
  return named.length > 0 && overlaps.length > 1 ? named : all;
}

/** Weights that have not moved yet would match in a restart that loads nothing. */
function hasLearned({ reference, start }: Overlap): boolean {
  const trained = reference[start]?.values.filter(({ role }) => role === "trained") ?? [];
  return trained.some((value) => counterpartOf(value, reference[0]?.values)?.digest !== value.digest);
}
