import { groupBy } from "../../base/group-by.ts";
import { patternOf } from "../../base/names.ts";
import { changedPaths, cutTo, type FileEntry, partOf, type State, sizeOf } from "../media/state.ts";
import { type CrashPoint, identified } from "../plan/crash-point.ts";
import type { PlannedSoFar } from "../plan/plan.ts";
import type { Fault } from "./fault.ts";

/** The newest finished save has a file cut short, emptied or missing, and the one before it is still there. */
export const damagedSave: Fault = {
  plan: (planned) => [...planned.known, ...damagedPointsOf(planned)],
  whyUntried: (points) =>
    points.some(({ circumstance }) => circumstance === "a damaged save") ? undefined : "no older save",
};

function damagedPointsOf({ known, read, steps }: PlannedSoFar): CrashPoint[] {
  const saves = [...known.entries()].filter(
    ([, { circumstance, kill }]) => circumstance === "any kill" && kill.save?.files.length,
  );
  const isRead = (path: string) => read === "all" || read.has(patternOf(path));
  const candidates = saves.slice(1).flatMap(([index, newest], turn) => {
    const [previous, older] = saves[turn] as [number, CrashPoint];
    const isSaved = (path: string) => isRead(path) && newest.kill.save?.files.includes(patternOf(path));
    const paths = changedPaths(older.state, newest.state).filter(
      (path) => isSaved(path) && sizeOf(newest.state.get(path)) > 0 && hasOlderCopy(path, older.state, newest.state),
    );
    return paths.length > 0 ? [{ newest, paths, between: [previous, index] as const }] : [];
  });
  // With steps left, a restart that trains on garbage shows it.
  const chosen = candidates.findLast(({ newest }) => newest.kill.reached < steps.positions.length - 1) ?? candidates[0];
  if (!chosen) return [];
  const { newest, paths, between } = chosen;
  const { reached, at, furthest, mayBeOver } = newest.kill;
  const kill = { reached, at, furthest, mayBeOver, previous: between[0] };
  return [...groupBy(paths, patternOf).values()].flatMap((alike) => {
    const path = alike.at(-1) as string;
    const entry = newest.state.get(path) as FileEntry;
    const states = {
      "cut short": new Map(newest.state).set(path, cutTo(entry, Math.floor(entry.size / 2))),
      emptied: new Map(newest.state).set(path, cutTo(entry, 0)),
      missing: partOf(newest.state, (other) => other !== path),
    };
    return (Object.keys(states) as (keyof typeof states)[]).map((how) => {
      const moment = { is: "damaged", how, path } as const;
      return identified({
        circumstance: "a damaged save",
        moment,
        state: states[how],
        kill,
        between,
        sort: `${how} ${patternOf(path)}`,
      });
    });
  });
}

/**
 * Whether what the save before had in this file's place is still there, under its own name or another. It is not so for
 * a file that only says which save is the latest.
 */
function hasOlderCopy(path: string, older: State, newest: State): boolean {
  const contentOf = (state: State, each: string) => String((state.get(each) as FileEntry | undefined)?.chunks);
  const kept = new Set([...newest.keys()].filter((each) => each !== path).map((each) => contentOf(newest, each)));
  const before = older.has(path) ? [path] : [...older.keys()].filter((each) => patternOf(each) === patternOf(path));
  const latest = before.toSorted((a, b) => (older.get(b)?.mtime ?? 0) - (older.get(a)?.mtime ?? 0))[0];
  const isCopy = (each: string) => sizeOf(older.get(each)) > 0 && kept.has(contentOf(older, each));
  // A program that writes to two names by turns has the save before under the other.
  const byTurns = [...older.keys()].filter((each) => each !== path && patternOf(each) === patternOf(path));
  return (
    (latest !== undefined && isCopy(latest)) ||
    (older.has(path) && byTurns.some((each) => isCopy(each) && contentOf(older, each) === contentOf(newest, each)))
  );
}
