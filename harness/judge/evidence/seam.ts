// Did it come back? The live state just before the restart's first update, beside the same moment of the run that it was cut from.
import { counterpartOf } from "../state/gap.ts";
import { type Lost, lostIn } from "../state/lost.ts";
import type { Overlap } from "../state/overlap.ts";
import { type Answer, STATE_DIFFERS, type StateSource, unknown } from "./answer.ts";

export const compareSeam: StateSource = ({ overlaps, expectation: { comparison } }) => {
  if (overlaps.length === 0) return [];
  const shared = sharedGenerators(overlaps);
  const all = [...lostByWorkers(overlaps).filter(({ part }) => part !== "random" || shared.length === 0), ...shared];
  const isAllowed = ({ part, how }: Lost) => comparison.allow?.includes(part) && how !== "of another rank";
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

/**
 * Ranks that drew numbers of their own now draw the same, as for dropout. That is no mere change of seed. Generators that
 * were seeded alike and never restored are not of this kind: the first run began with those alike too.
 */
function sharedGenerators([first, ...others]: Overlap[]): Lost[] {
  const wantedOf = ({ reference, start }: Overlap) => reference[start]?.values;
  for (const other of others) {
    const keys = lostIn(other).flatMap(({ part, keys }) => (part === "random" ? keys : []));
    const shared = (wantedOf(other) ?? []).filter((value) => {
      const [got, theirs, wanted] = [other.run[0]?.values, first?.run[0]?.values, first && wantedOf(first)].map(
        (values) => counterpartOf(value, values)?.digest,
      );
      const [ourStart, theirStart] = [other, first].map(
        (each) => counterpartOf(value, each?.reference[0]?.values)?.digest,
      );
      return (
        keys.includes(value.name) &&
        got !== undefined &&
        got === theirs &&
        wanted !== value.digest &&
        ourStart !== theirStart
      );
    });
    const who = { rank: other.run[0]?.rank, instead: `rank ${first?.run[0]?.rank}` };
    if (shared.length > 0)
      return [{ part: "random", how: "of another rank", keys: shared.map(({ name }) => name), isLikely: true, ...who }];
  }
  return [];
}

/** Weights that have not moved yet would match in a restart that loads nothing. */
function hasLearned({ reference, start }: Overlap): boolean {
  const trained = reference[start]?.values.filter(({ role }) => role === "trained") ?? [];
  return trained.some((value) => counterpartOf(value, reference[0]?.values)?.digest !== value.digest);
}
