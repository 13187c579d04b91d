import { basename, dirname } from "node:path";
import { patternOf } from "../../base/names.ts";
import { changedPaths, holds, sizeOf } from "../media/state.ts";
import type { Cause, Evidence } from "./cause.ts";

/** A file of the same kind is newer than the one that the restart went on from. */
export function olderSaveOf({ point, read = [] }: Evidence): Cause | undefined {
  const timeOf = (path: string) => point.state.get(path)?.mtime ?? 0;
  for (const older of read) {
    const isNewer = (path: string) =>
      patternOf(path) === patternOf(older) && timeOf(path) >= timeOf(older) && !read.includes(path);
    const unread = [...point.state.keys()].filter(isNewer).sort((a, b) => timeOf(b) - timeOf(a))[0];
    if (!unread) continue;
    const isLower = timeOf(unread) > timeOf(older) && unread.localeCompare(older, "en", { numeric: true }) < 0;
    return isLower && point.resumedAfter !== undefined
      ? { is: "numbered again", path: unread }
      : { is: "older save read", read: older, unread };
  }
  return undefined;
}

/** An earlier moment had a newer file of the kind that the restart went on from. */
export function deletedSaveOf({ point, points, index, read = [] }: Evidence): Cause | undefined {
  const isNewer = (path: string, mtime: number) =>
    read.some((older) => patternOf(older) === patternOf(path) && mtime > (point.state.get(older)?.mtime ?? Infinity));
  const earlier = points.slice(0, index).flatMap(({ state, save }) => (save === point.save ? [...state] : []));
  const [path] = earlier.findLast(([each, { mtime }]) => !holds(point.state, each) && isNewer(each, mtime)) ?? [];
  return path ? { is: "newest save deleted", path } : undefined;
}

/** A file of this size or less may only say where the checkpoint is. */
const LARGEST_POINTER = 256;

export function causeInSave(evidence: Evidence): Cause | undefined {
  const { point, problem, points, trials, read = [] } = evidence;
  const [before, after] = (point.between ?? []).map((index) => points[index]);
  if (!before || !after) return undefined;
  if (problem.kind === "lost-work") {
    const deleted = deletedSaveOf(evidence);
    if (deleted) return deleted;
    const [{ read: readBefore = [] } = {}] = trials.get(before.stateId) ?? [];
    const path = changedPaths(before.state, point.state).find((each) => readBefore.includes(each));
    if (path) return { is: "old save gone", path, isDeleted: !holds(point.state, path) };
  }
  const { moment } = point;
  const isEmptying = moment.is === "after" && moment.did === "deleting" && !holds(after.state, dirname(moment.path));
  if (isEmptying && holds(point.state, dirname(moment.path))) return { is: "half deleted", path: dirname(moment.path) };
  const fresh = changedPaths(before.state, point.state).filter((path) => read.includes(path));
  const torn = fresh.find((path) => sizeOf(point.state.get(path)) < sizeOf(after.state.get(path)));
  if (torn) return { is: "unfinished file", path: torn };
  const toCome = changedPaths(point.state, after.state).filter((path) => after.state.has(path));
  const old = read.find((path) => !fresh.includes(path) && toCome.some((each) => patternOf(each) === patternOf(path)));
  if (fresh[0] && old) return { is: "two saves", fresh: fresh[0], old };
  if (!areNeighboursSound(evidence)) return undefined;
  const missing = changedPaths(point.state, after.state).find((path) => sizeOf(after.state.get(path)) > 0);
  const isPointer = (path: string) => !/\d/.test(path) && sizeOf(after.state.get(path)) <= LARGEST_POINTER;
  const error = problem.kind === "restart-failed" ? (problem.exception ?? "") : "";
  const inTheWay = /File exists|not empty|already exists/.test(error) ? changedPaths(before.state, point.state) : [];
  const present = inTheWay.filter((path) => holds(point.state, path));
  // An error that names no file is about one that a finished save would not have left.
  const leftOver =
    present.find((path) => error.includes(basename(path))) ?? present.find((path) => !holds(after.state, path));
  if (leftOver)
    return {
      is: "left over",
      path: leftOver,
      pointer: missing && isPointer(missing) && /\d/.test(leftOver) ? missing : undefined,
    };
  const pointer = fresh.find(isPointer);
  if (pointer && missing && /\d/.test(missing)) return { is: "pointer first", pointer, missing };
  return problem.kind === "lost-work" ? undefined : { is: "unfinished save", missing };
}

/** Whether restarts from the finished saves on both sides are free of this kind of problem. */
export function areNeighboursSound({ point, problem, inspections }: Evidence): boolean {
  const isSound = (index: number) =>
    index === 0 || (inspections[index] && inspections[index].problem?.kind !== problem.kind);
  return point.between?.every(isSound) ?? false;
}
