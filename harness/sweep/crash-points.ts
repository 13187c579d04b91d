import { formatBytes, listed } from "../base/wording.ts";
import { labelOf } from "../history/curve.ts";
import type { Reference } from "../judge/restart.ts";
import { patternOf } from "./file-names.ts";
import type { Change } from "./recorder.ts";
import { changedPaths, identityOf, type Snapshot, type SnapshotStore, sizeOf } from "./snapshots.ts";

/** What it takes to get to a crash point. */
export type Circumstance = "any kill" | "a kill during a save" | "a second kill" | "SIGTERM" | "a lagging sync";

/** A state that a kill could have left. */
export interface CrashPoint {
  description: string;
  circumstance: Circumstance;
  snapshot: Snapshot;
  /** The index in the reference of the last step printed before it, or -1. */
  after: number;
  /** Whether the run may have had no step left to do. */
  isFinished: boolean;
  /** The state before it. A restart must not pick up before that one's did, or any earlier one's. */
  previous?: CrashPoint;
  /** The point whose restart serves for this one, since they hold the same. */
  servedBy?: CrashPoint;
  /** The saves that were finished by then. */
  saves: Save[];
  /** Removing checkpoints once training is over loses no work. */
  isCleanUp?: boolean;
  /** Set when a last save was demanded. */
  mustReach?: number;
}

/** A burst of changes with no new step between them. */
export interface Save {
  after: number;
  written: string[];
  /** The state before it. */
  from: CrashPoint;
  /** A background save may have been begun many steps earlier, and may not be over. */
  background: boolean;
}

const LARGE_WRITE = 4096;

export interface Life {
  /** The state that it began with. */
  start: CrashPoint;
  changes: Change[];
  /** For an offset in its output, the index in the reference of the last step printed. */
  stepAt(offset: number): number;
}

export const emptyStart = (): CrashPoint => ({
  description: "before the first save",
  circumstance: "any kill",
  snapshot: new Map(),
  after: -1,
  isFinished: false,
  saves: [],
});

/** Every state of one life of the program, with a half-written one for each large write. */
export function crashPointsOf(
  { start, changes, stepAt }: Life,
  reference: Reference,
  store: SnapshotStore,
): CrashPoint[] {
  const points: CrashPoint[] = [];
  const lastWrite = changes.findLastIndex(({ snapshot, paths }) => paths.some((path) => snapshot.has(path)));
  let settled = start;
  for (const { after, burst } of burstsOf(changes, stepAt, reference)) {
    const when = whenOf(after, reference);
    const isFinished = after >= reference.points.length - 2 || burst.at(-1) === changes.at(-1);
    const base = { after, isFinished, saves: settled.saves, circumstance: "a kill during a save" as const };
    let before = settled.snapshot;
    for (const [index, change] of burst.entries()) {
      const { snapshot, paths } = change;
      const path = paths.findLast((each) => snapshot.has(each)) ?? (paths[0] as string);
      const [entry, size, old] = [snapshot.get(path), sizeOf(snapshot.get(path)), sizeOf(before.get(path))];
      const whole = burst.slice(index).reduce((most, later) => Math.max(most, sizeOf(later.snapshot.get(path))), 0);
      const writing = (bytes: number) => `while writing ${path}, ${formatBytes(bytes)} of ${formatBytes(whole)}${when}`;
      if (entry?.type === "file" && paths.length === 1 && before.has(path) && size - old >= LARGE_WRITE) {
        const half = Math.floor((old + size) / 2);
        points.push({
          ...base,
          previous: points.at(-1) ?? start,
          description: writing(half),
          snapshot: new Map(snapshot).set(path, store.cut(entry, half)),
        });
      }
      const isCleanUp = after >= reference.points.length - 1 && changes.indexOf(change) > lastWrite;
      const description =
        entry?.type === "file" && size < whole ? writing(size) : `after ${actionOf(change, before, path)}${when}`;
      points.push({ ...base, previous: points.at(-1) ?? start, description, snapshot, isCleanUp });
      before = snapshot;
    }
    const written = [...new Set(burst.flatMap(({ paths }) => paths))].filter((path) => before.has(path));
    const save = { after, written, from: settled, background: burst.some(({ background }) => background) };
    settled = Object.assign(points.at(-1) as CrashPoint, { circumstance: "any kill", saves: [...settled.saves, save] });
  }
  return points;
}

/** What a file-by-file sync could have left of each save: one file ahead, one behind, or only the deletions. */
export function laggingPointsOf(points: CrashPoint[], reference: Reference): CrashPoint[] {
  return points.flatMap((point) => {
    const from = point.circumstance === "any kill" && point.saves.at(-1)?.from;
    if (!from) return [];
    const [before, after] = [filesOf(from.snapshot), filesOf(point.snapshot)];
    const changed = changedPaths(before, after);
    const mixed = (arrived: string[], what: string): CrashPoint => {
      const snapshot: Snapshot = new Map([
        ...[...before].filter(([path]) => !arrived.includes(path)),
        ...[...after].filter(([path]) => arrived.includes(path)),
      ]);
      return {
        ...point,
        snapshot,
        previous: from,
        saves: from.saves,
        circumstance: "a lagging sync",
        description: `with ${what}${whenOf(point.after, reference)}`,
      };
    };
    const [uploads, deletes] = [changed.filter((path) => after.has(path)), changed.filter((path) => !after.has(path))];
    return [
      ...uploads.map((path) => mixed([path], `only ${path} synced`)),
      ...uploads.map((path) =>
        mixed(
          changed.filter((other) => other !== path),
          `all but ${path} synced`,
        ),
      ),
      ...(deletes.length > 0 ? [mixed(deletes, `only the deletion of ${listed(deletes, 2)} synced`)] : []),
    ];
  });
}

/** One restart serves states that hold the same. The last that stands between two saves has the most to live up to. */
export function distinct(points: CrashPoint[]): CrashPoint[] {
  // An empty folder after a save is not the same moment as the one before any.
  const identities = points.map(({ snapshot, saves }) =>
    snapshot.size === 0 && saves.length > 0 ? "emptied" : identityOf(snapshot),
  );
  const chosen = new Map<string | undefined, CrashPoint>();
  for (const [index, point] of points.entries()) {
    const known = chosen.get(identities[index]);
    const demandsMore = point.circumstance === "any kill" && !(point.isFinished && known?.circumstance === "any kill");
    if (!known || demandsMore) chosen.set(identities[index], point);
  }
  for (const [index, point] of points.entries()) point.servedBy = chosen.get(identities[index]);
  return points.filter((point) => point.servedBy === point);
}

/** One of each sort of moment first, then a second of each, so that any budget covers the widest ground. */
export function mostDifferentFirst(points: CrashPoint[]): CrashPoint[] {
  const turns = new Map<string, number>();
  // The first save has nothing older to fall back on or to damage, so later ones say more.
  const ranked = points
    .toSorted((a, b) => Number(a.saves.length === 0) - Number(b.saves.length === 0))
    .map((point) => {
      const sort =
        point.circumstance === "any kill"
          ? "settled"
          : patternOf(point.description.replace(/, [1-9][\d.]* \w+ of .*/, ""));
      turns.set(sort, (turns.get(sort) ?? 0) + 1);
      return { point, turn: (turns.get(sort) as number) - (sort === "settled" ? 1.5 : 0) };
    });
  return ranked.sort((a, b) => a.turn - b.turn).map(({ point }) => point);
}

export function whenOf(after: number, { points, dialect }: Reference): string {
  const point = points[after];
  return point ? ` (after ${labelOf(point.position, dialect)})` : "";
}

/** S3 has no folders. */
const filesOf = (snapshot: Snapshot): Snapshot => new Map([...snapshot].filter(([, entry]) => entry.type !== "folder"));

function burstsOf(
  changes: Change[],
  stepAt: Life["stepAt"],
  reference: Reference,
): { after: number; burst: Change[] }[] {
  const bursts: { after: number; mark: number; burst: Change[] }[] = [];
  for (const change of changes) {
    const after = stepAt(change.offset);
    // With no steps to go by, any output parts two saves.
    const mark = reference.points.length > 0 ? after : change.offset;
    if (mark !== bursts.at(-1)?.mark) bursts.push({ after, mark, burst: [] });
    bursts.at(-1)?.burst.push(change);
  }
  return bursts;
}

function actionOf({ snapshot, paths }: Change, before: Snapshot, path: string): string {
  const [gone, made] = [paths.find((each) => !snapshot.has(each)), paths.find((each) => snapshot.has(each))];
  if (gone && made) return `renaming ${gone} to ${made}`;
  if (gone) return `deleting ${gone}`;
  return `${before.has(path) ? "writing" : "creating"} ${path}`;
}
