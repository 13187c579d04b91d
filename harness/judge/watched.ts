// Puts one restart of a watched job before the judge. It has no second run, so all rests on the seam.
import { groupBy } from "../base/group-by.ts";
import type { Fingerprint, Update } from "../history/inside.ts";
import type { LoneRank, PairedRank, WatchedResume, WatchedSave } from "../history/watch-records.ts";
import type { Comparison } from "./case.ts";
import type { Shown } from "./decide.ts";
import type { Answered } from "./evidence/answer.ts";
import { compareLive } from "./evidence/live.ts";
import { compareSeam } from "./evidence/seam.ts";
import type { LostWork, Place, Problem } from "./problem.ts";
import type { Scale } from "./state/noise.ts";
import { type Overlap, overlapOf } from "./state/overlap.ts";

export interface WatchedJudgement {
  resume: WatchedResume;
  /** The save that rank 0 has loaded. */
  from?: WatchedSave;
  /** The newest finished save that it should have gone on from instead. */
  passedOver?: WatchedSave;
  occurrences: Shown[];
  /** Why it earns no pass, though nothing may be wrong. */
  lacks?: "a finished save" | "a record" | "the weights" | "the optimizer" | "a rank";
  /** It lacked something that the user allows. */
  isExcused: boolean;
}

export const isPaired = (rank: PairedRank | LoneRank): rank is PairedRank => "from" in rank;

export function judgeWatched(resume: WatchedResume, comparison: Comparison): WatchedJudgement {
  const paired = resume.ranks.filter(isPaired);
  const saveOf = ({ from }: PairedRank) =>
    resume.saves.find(({ start, step }) => start === from.start && step === from.step);
  const from = paired[0] && saveOf(paired[0]);

  const scale: Scale = { saved: new Map(), noisiest: 0, savesJitter: false, comparison };
  const laid = { overlaps: paired.map((rank) => overlapFor(rank, scale)), expectation: { comparison, scale } };
  const seam = compareSeam(laid, []).map((answer): Answered => ({ ...answer, source: "seam" }));
  const isExcused = seam.some((answer) => answer.is === "unknown" && answer.reason === "allowed");
  const live = compareLive({ ...laid, apart: isExcused ? "allowed" : undefined }, seam);
  const answers = [...seam, ...live.map((answer): Answered => ({ ...answer, source: "live" }))];
  const lost = seam.flatMap((answer) => answer.lost ?? []).filter(({ isCertain, isLikely }) => isCertain || isLikely);

  const pickUps = [...groupBy(paired, (rank) => saveOf(rank)?.steps ?? 0)].map(([steps, [first]]) => ({
    rank: first?.rank,
    at: optimizerStep(steps + 1),
  }));
  const passedOver = savePassedOver(resume, from);
  const wentBack = passedOver && lostWorkOf(resume, from, passedOver);
  const problems: (Problem | false | undefined)[] = [
    pickUps.length > 1 && { kind: "ranks-disagree", pickUps },
    wentBack,
    answers.find((answer) => answer.is === "different")?.problem,
  ];
  const occurrences = problems.flatMap((problem): Shown[] => {
    if (!problem) return [];
    const inspection = { lost: problem.kind === "diverged" ? lost : [], resumed: paired.length > 0, answers };
    return [{ problem, inspection, circumstance: "any kill" }];
  });
  return { resume, from, passedOver: wentBack && passedOver, occurrences, lacks: lackOf(resume), isExcused };
}

/** The job can be told to stop for anything but other random numbers, and the other batches that those bring. */
export const isWorthStopping = ({ problem, inspection: { lost } }: Shown): boolean =>
  problem.kind !== "diverged" ||
  lost[0]?.part !== "random" ||
  lost.some(({ part }) => !["random", "data"].includes(part));

const optimizerStep = (position: number): Place => ({ axis: "step", position });

function overlapFor({ rank, origin, early, wanted, got, batches }: PairedRank, scale: Scale): Overlap {
  const update = (values: Fingerprint[], own: string[] = []): Update => ({
    ...{ type: "update", at: 0, attempt: 1, host: "", step: 0 },
    ...{ rank, values, batches: own },
  });
  const reference = [
    update(origin.values, origin.batches),
    ...early.map((values) => update(values)),
    update(wanted, batches[0]),
  ];
  return overlapOf(
    [update(got, batches[1])],
    { wanted: reference, start: reference.length - 1, isPlaced: true },
    scale,
  );
}

/** A save of the best model comes by another route than the one that was loaded, and need not be meant for resuming. */
function savePassedOver({ saves }: WatchedResume, from?: WatchedSave): WatchedSave | undefined {
  const isMeantToResume = ({ holds, isLast, routes }: WatchedSave) =>
    holds?.includes("optimizer") && (!from || isLast || routes.some((route) => from.routes.includes(route)));
  return saves
    .slice(0, from && saves.indexOf(from))
    .find((save) => save.steps > (from?.steps ?? 0) && (save.wasUsed || (save.isFinished && isMeantToResume(save))));
}

function lostWorkOf({ ranks: [first] }: WatchedResume, from: WatchedSave | undefined, floor: WatchedSave) {
  const lone = first && !isPaired(first) ? first : undefined;
  const steps = from?.steps ?? (lone?.isNew ? 0 : lone?.olderSave);
  if (steps === undefined) return undefined;
  return {
    kind: "lost-work",
    pickUp: optimizerStep(steps + 1),
    startedOver: steps === 0,
    floor: { step: floor.steps, at: optimizerStep(floor.steps), by: "finished-save" },
  } satisfies LostWork;
}

function lackOf({ ranks, rankCount, ranksSeen }: WatchedResume): WatchedJudgement["lacks"] {
  const lone = ranks.find((rank): rank is LoneRank => !isPaired(rank));
  if (lone) return lone.isNew ? "a finished save" : "a record";
  const isLeftOut = (counts: (value: Fingerprint) => boolean) =>
    ranks.filter(isPaired).some(({ wanted, got }) => got.some(counts) && !wanted.some(counts));
  if (isLeftOut(({ role }) => role === "trained")) return "the weights";
  if (isLeftOut(({ part, kind }) => part === "optimizer" && kind === "tensor")) return "the optimizer";
  return ranksSeen < rankCount ? "a rank" : undefined;
}
