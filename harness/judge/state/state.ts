import type { Inside, Update } from "../../history/inside.ts";
import type { Trace } from "../../history/trace.ts";
import type { Part } from "../../model/parts.ts";
import type { Kill } from "../case.ts";
import { compareKept } from "../evidence/kept.ts";
import { compareLive, type LiveOutcome } from "../evidence/live.ts";
import { compareSaves } from "../evidence/saves.ts";
import type { Expectation } from "../expectation.ts";
import type { KeptDiffers, Problem } from "../problem.ts";
import type { Lost } from "./lost.ts";
import type { Scale } from "./noise.ts";

/** What a restart's live state and its saves showed. */
export interface StateOutcome {
  problem?: Problem;
  /** A fault of its own, whatever the values are. */
  kept?: KeptDiffers;
  /** What it lacked, the root cause first. This is a fault only if something then differs. */
  lost: Lost[];
  /** It lacked only what the user allows, so its values are bound to differ. */
  isExcused: boolean;
  live?: LiveOutcome;
  sameSaves: string[];
}

export interface Circumstances {
  kill: Kill;
  /** It went on with the run that was killed, and so has its random numbers if it restores them. */
  isSameRun: boolean;
  /** A printed value or an artifact differs. */
  differsOutside: boolean;
}

export function compareState(
  run: Trace,
  { kill, isSameRun, differsOutside }: Circumstances,
  { comparison, state, basis }: Expectation,
): StateOutcome | undefined {
  if (!basis) return undefined;
  const relative = Math.max(comparison.tolerance.relative, basis.unseenNoise ?? 0);
  const scale = { ...state, comparison: { ...comparison, tolerance: { ...comparison.tolerance, relative } } };
  if (basis.holdsOnlyAtStart) return compareStart(run.inside, basis.inside, scale);

  const live = compareLive(run.inside, basis.inside, scale, isSameRun);
  const parted = live?.parted;
  const lostLive = live?.lost ?? [];
  // A kill in the middle of a save or a clean-up may leave a file behind, through no fault of the restart.
  const keptIf = (valuesAgree: boolean) =>
    isSameRun && kill.save ? compareKept(run.inside, basis.inside, scale, valuesAgree) : undefined;
  if (isAllowed(lostLive, scale)) return { kept: keptIf(false), lost: lostLive, isExcused: true, live, sameSaves: [] };

  const saves = isSameRun
    ? compareSaves(run.inside, basis.inside, scale, differsOutside || Boolean(parted))
    : undefined;
  // Any plain number on the program's objects may differ, so while the weights agree, a key of a save says more.
  const isVague = !parted && lostLive.every(({ part }) => part === "other");
  const lostInSaves = saves?.lost ?? [];
  return {
    problem: (parted && { kind: "diverged", subject: "weights", ...parted }) ?? saves?.problem,
    kept: keptIf(!parted && !saves?.problem && !differsOutside),
    lost: lostLive.length === 0 || (isVague && lostInSaves.length > 0) ? lostInSaves : lostLive,
    isExcused: false,
    live,
    sameSaves: saves?.same ?? [],
  };
}

const isAllowed = (lost: Lost[], { comparison }: Scale) =>
  lost.length > 0 && lost.every(({ part }) => comparison.allow?.includes(part));

const LOADED_WHOLE: Part[] = ["weights", "optimizer", "schedule"];

/** On any hardware and with any seed, what is loaded must be what was saved. That can show a fault, but earns no pass. */
function compareStart(run: Inside, origin: Inside, scale: Scale): StateOutcome {
  const live = compareLive(withoutComputed(run), origin, scale, false);
  const lost = live?.lost.filter(({ part }) => LOADED_WHOLE.includes(part)) ?? [];
  const parted = lost.length > 0 ? live?.parted : undefined;
  return {
    problem: parted && { kind: "diverged", subject: "weights", ...parted },
    lost,
    isExcused: false,
    sameSaves: [],
  };
}

/** After a first batch, buffers are no longer as they were loaded. */
function withoutComputed(inside: Inside): Inside {
  const loaded = (update: Update) => ({
    ...update,
    values: update.values.filter(({ role }) => role !== "buffers" || update.batches.length < 2),
  });
  return { ...inside, updates: new Map([...inside.updates].map(([rank, own]) => [rank, own.map(loaded)])) };
}
