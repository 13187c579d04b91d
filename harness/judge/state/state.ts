import type { Trace } from "../../history/trace.ts";
import type { Kill } from "../evidence.ts";
import type { Expectation } from "../expectation.ts";
import type { Problem } from "../problem.ts";
import { compareLive, type LiveOutcome } from "./live.ts";
import type { Lost } from "./lost.ts";
import { compareKept, compareSaves } from "./saves.ts";

/** What a restart's live state and its saves showed. */
export interface StateOutcome {
  problem?: Problem;
  /** What it lacked, the root cause first. This is a fault only if something then differs. */
  lost: Lost[];
  /** It lacked only what the user allows, so its values are bound to differ. */
  isExcused: boolean;
  live?: LiveOutcome;
  sameSaves: string[];
}

export interface Circumstances {
  kill: Kill;
  /** It has the reference's random numbers, if it restores them. */
  isSameRun: boolean;
  /** A printed value or an artifact differs. */
  differsOutside: boolean;
}

export function compareState(
  run: Trace,
  { kill, isSameRun, differsOutside }: Circumstances,
  expectation: Expectation,
): StateOutcome {
  const { comparison, reference } = expectation;
  const scale = { ...expectation.state, comparison };
  const live = compareLive(run.inside, reference.inside, scale, isSameRun);
  const parted = live?.parted;
  const lostLive = live?.lost ?? [];
  const isExcused = lostLive.length > 0 && lostLive.every(({ part }) => comparison.allow?.includes(part));
  if (isExcused) return { lost: lostLive, isExcused, live, sameSaves: [] };

  const saves = isSameRun
    ? compareSaves(run.inside, reference.inside, scale, differsOutside || Boolean(parted))
    : undefined;
  // A kill in the middle of a save or a clean-up may leave a file behind, through no fault of the restart.
  const kept = isSameRun && kill.save ? compareKept(run.inside, reference.inside, scale) : undefined;
  const isNamedLive = lostLive.some(({ part }) => part !== "other") || !saves?.lost.length || parted;
  return {
    problem: (parted && { kind: "diverged", subject: "weights", ...parted }) ?? saves?.problem ?? kept,
    lost: isNamedLive && lostLive.length > 0 ? lostLive : (saves?.lost ?? []),
    isExcused,
    live,
    sameSaves: saves?.same ?? [],
  };
}
