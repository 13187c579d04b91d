import { basename, dirname } from "node:path";
import { patternOf } from "../../base/names.ts";
import type { Series } from "../../history/reader/curve.ts";
import type { Trace } from "../../history/trace.ts";
import type { Inspection } from "../../judge/inspect.ts";
import { isAboutKept } from "../../judge/problem.ts";
import type { Suspect } from "../confirm/groups.ts";
import { changedPaths, holds, sizeOf } from "../media/state.ts";
import { type CrashPoint, isSignal } from "../plan/crash-point.ts";
import type { Trials } from "../restart/trials.ts";

/** Why a restart went wrong, as far as its files show. Each is given only where the evidence shows it. */
export type Cause =
  | { is: "unfinished file" | "file outside" | "position not restored"; path: string }
  /** `missing` is a file that the save had still to write. */
  | { is: "unfinished save"; missing?: string }
  | { is: "pointer first"; pointer: string; missing: string }
  /** `pointer` is what would have led the restart to it. */
  | { is: "left over"; path: string; pointer?: string }
  | { is: "partly synced" | "second resume" | "own save refused" }
  | { is: "reads nothing"; written: string[] }
  | { is: "no save on the signal"; signal: string }
  | { is: "signal in a save" | "signal in a step" | "ranks stop apart" | "pointer of the handler" }
  | { is: "unlike other saves" }
  | { is: "two saves"; fresh: string; old: string }
  | { is: "old save gone"; path: string; isDeleted: boolean }
  | { is: "old save forgotten" | "newest save deleted" | "half deleted" | "numbered again"; path: string }
  | { is: "older save read"; read: string; unread: string }
  | { is: "begins again"; series: Series }
  | { is: "full count again" };

export interface SweepResults {
  points: readonly CrashPoint[];
  inspections: readonly (Inspection | undefined)[];
  trials: Trials;
  /** The kinds of file that the recorded run wrote outside its checkpoint, and whether it did so again and again. */
  outside: Readonly<Record<string, boolean>>;
  workingFolder: string;
  /** How many steps the undisturbed run has. */
  steps: number;
}

/** `read` is what the suspect's restart read of its state. */
type Evidence = Suspect & SweepResults & Pick<Trace, "read">;

export function causeOf(suspect: Suspect, results: SweepResults): Cause | undefined {
  const { point, inspection } = suspect;
  // The first run was traced, even if the one that confirmed it was not.
  const [{ read } = inspection.run] = results.trials.get(point.stateId) ?? [];
  const evidence = { ...suspect, ...results, read };
  if (isSignal(point.circumstance)) return causeAfterSignal(evidence);
  switch (point.circumstance) {
    case "a kill during a save":
      return causeInSave(evidence);
    case "a lagging sync":
      return areNeighboursSound(evidence) ? { is: "partly synced" } : undefined;
    case "a second kill":
      return olderSaveOf(evidence) ?? { is: "second resume" };
    case "any kill":
      return missingFileOf(evidence) ?? causeAfterSave(evidence);
  }
}

function causeAfterSignal(evidence: Evidence): Cause | undefined {
  const { point, problem, inspection, points, inspections } = evidence;
  const { moment, circumstance } = point;
  if (moment.is !== "signalled") return problem.kind === "lost-work" ? { is: "pointer of the handler" } : undefined;
  if (moment.killed) return moment.killed.is === "while writing" ? { is: "unfinished save" } : undefined;
  if (problem.kind === "ranks-disagree") return { is: "ranks stop apart" };
  if (!moment.hasSaved) {
    const isUnsaved = problem.kind === "lost-work" && problem.floor.by === "signal";
    return isUnsaved ? { is: "no save on the signal", signal: circumstance } : undefined;
  }
  const isSoundBetweenSteps = points.some(({ moment: other }, index) => {
    const isPlain = other.is === "signalled" && !other.during && !other.killed;
    return isPlain && inspections[index] && !inspections[index].problem;
  });
  if (moment.during === "a save" && isSoundBetweenSteps) return { is: "signal in a save" };
  const hasDropped = inspection.lost.some(({ how }) => how === "dropped");
  if (hasDropped || (moment.during && isSoundBetweenSteps)) return { is: "signal in a step" };
  const usual = inspections.filter((each, index) => each && points[index]?.circumstance === "any kill");
  const areUsualSavesSound = usual.some((each) => each?.resumed) && usual.every((each) => !each?.problem);
  const isUnlike = areUsualSavesSound && inspection.lost.length > 0;
  return causeAfterSave(evidence) ?? (isUnlike ? { is: "unlike other saves" } : undefined);
}

/** A cache is sought too, so the file must be written as saves are, or be named by the error. */
function missingFileOf({ point, problem, trials, outside, workingFolder }: Evidence): Cause | undefined {
  const [{ sought = [] } = {}] = trials.get(point.stateId) ?? [];
  const error = problem.kind === "restart-failed" ? (problem.exception ?? problem.lastLine ?? "") : "";
  const path = sought.find((each) => error.includes(basename(each))) ?? sought.find((each) => outside[patternOf(each)]);
  return path ? { is: "file outside", path: path.replace(`${workingFolder}/`, "") } : undefined;
}

function causeAfterSave(evidence: Evidence): Cause | undefined {
  const { point, problem, inspection, read, steps } = evidence;
  if (problem.kind === "restart-failed" && /UnpicklingError: Weights only/.test(problem.exception ?? ""))
    return { is: "own save refused" };
  if (problem.kind === "diverged" && problem.subject === "metric" && problem.repeatsBeginning)
    return { is: "begins again", series: problem.series };
  if (isAboutKept(problem) && problem.missing.length === 0) {
    const path = problem.extra.find((each) => point.state.has(each));
    return path ? { is: "old save forgotten", path } : undefined;
  }
  if (problem.kind === "wrong-steps" && problem.how === "too-many" && inspection.run.curves[0]?.points.length === steps)
    return { is: "full count again" };
  if (problem.kind !== "lost-work" || !read) return undefined;
  const sizeAt = (path: string) => sizeOf(point.state.get(path));
  const largestFirst = (paths: string[]) => paths.filter(sizeAt).sort((a, b) => sizeAt(b) - sizeAt(a));
  if (read.length === 0) return { is: "reads nothing", written: largestFirst([...point.state.keys()]) };
  const [largest] = largestFirst(read);
  const isFromStart = problem.startedOver && largest;
  return (
    olderSaveOf(evidence) ??
    deletedSaveOf(evidence) ??
    (isFromStart ? { is: "position not restored", path: largest } : undefined)
  );
}

/** A file of the same kind is newer than the one that the restart went on from. */
function olderSaveOf({ point, read = [] }: Evidence): Cause | undefined {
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
function deletedSaveOf({ point, points, index, read = [] }: Evidence): Cause | undefined {
  const isNewer = (path: string, mtime: number) =>
    read.some((older) => patternOf(older) === patternOf(path) && mtime > (point.state.get(older)?.mtime ?? Infinity));
  const earlier = points.slice(0, index).flatMap(({ state, save }) => (save === point.save ? [...state] : []));
  const [path] = earlier.findLast(([each, { mtime }]) => !holds(point.state, each) && isNewer(each, mtime)) ?? [];
  return path ? { is: "newest save deleted", path } : undefined;
}

/** A file of this size or less may only say where the checkpoint is. */
const LARGEST_POINTER = 256;

function causeInSave(evidence: Evidence): Cause | undefined {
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
  const leftOver = inTheWay.find((path) => holds(point.state, path) && error.includes(basename(path)));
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
function areNeighboursSound({ point, problem, inspections }: Evidence): boolean {
  const isSound = (index: number) =>
    index === 0 || (inspections[index] && inspections[index].problem?.kind !== problem.kind);
  return point.between?.every(isSound) ?? false;
}
