import { constants } from "node:os";
import { basename, dirname } from "node:path";
import { patternOf } from "../../base/names.ts";
import type { Series } from "../../history/reader/curve.ts";
import { pointsOf, type Trace } from "../../history/trace.ts";
import { savedSettingsKeptBy } from "../../judge/changed/settings.ts";
import type { Expectation } from "../../judge/expectation.ts";
import type { Inspection } from "../../judge/inspect.ts";
import { isAboutKept } from "../../judge/problem.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import type { Suspect } from "../confirm/groups.ts";
import type { Storage } from "../media/bucket-mounts.ts";
import { isUnder } from "../media/listing.ts";
import { changedPaths, holds, sizeOf } from "../media/state.ts";
import { type Action, type CrashPoint, isSignal } from "../plan/crash-point.ts";
import type { Trials } from "../restart/trials.ts";
import { type NewFolder, newFolderOf } from "./new-folder.ts";
import { type LostWarning, lostWarningOf } from "./warning.ts";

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
  | { is: "full count again" }
  | LostWarning
  | NewFolder
  | { is: "refused by the mount"; storage: Storage; call: string; path: string }
  /** `next` is what the program did to its files, although the write to `path` had failed. */
  | { is: "goes on after a failed write"; path: string; next: Action }
  | {
      is: "no fall-back";
      path: string;
      how: "cut short" | "emptied" | "missing";
      does: "fails" | "starts over" | "trains on";
    }
  | { is: "a save without a rank"; rank: number; missing?: string }
  | { is: "waits for a dead rank"; rank: number }
  | { is: "started anew without resuming" }
  | { is: "overridden by the save"; keys: string[] };

export interface SweepResults {
  points: readonly CrashPoint[];
  inspections: readonly (Inspection | undefined)[];
  trials: Trials;
  /** The kinds of file that the recorded run wrote outside its checkpoint, and whether it did so again and again. */
  outside: Readonly<Record<string, boolean>>;
  workingFolder: string;
  expectation: Expectation;
  options: Pick<SweepOptions, "cwd" | "storage" | "resume">;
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
  if (suspect.problem.kind === "missed-warning") return lostWarningOf(inspection.run, results.options.cwd);
  const ofAnyMoment = refusalIn(evidence) ?? overriddenIn(evidence);
  if (ofAnyMoment) return ofAnyMoment;
  if (isSignal(point.circumstance)) return causeAfterSignal(evidence);
  switch (point.circumstance) {
    case "a kill during a save":
      return causeInSave(evidence);
    case "a lagging sync":
      return areNeighboursSound(evidence) ? { is: "partly synced" } : undefined;
    case "a second kill":
      return olderSaveOf(evidence) ?? { is: "second resume" };
    case "a full disk":
      return causeOnFullDisk(evidence);
    case "a damaged save":
      return causeOfDamage(evidence);
    case "a rank's death":
      return causeAfterDeath(evidence);
    case "any kill":
      return missingFileOf(evidence) ?? causeAfterSave(evidence);
  }
}

function causeAfterSignal(evidence: Evidence): Cause | undefined {
  const { point, problem, inspection, points, inspections } = evidence;
  const { moment, circumstance } = point;
  if (point.comeback && problem.kind === "lost-work" && problem.startedOver) return causeAfterSave(evidence);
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
  const newFolder = problem.startedOver && newFolderOf(point.state, { ...inspection.run, read });
  if (newFolder) return newFolder;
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

/** A program may get over a refusal, so the restart's error must be that one, or name its file. */
function refusalIn({ problem, inspection: { run }, options: { storage } }: Evidence): Cause | undefined {
  const output = [run.exception, ...run.tail.slice(-10)].join("\n");
  const numberOf = (error: string) => constants.errno[error as keyof typeof constants.errno];
  const isError = (error: string) =>
    new RegExp(`\\b((errno|os error) ${numberOf(error)}|${error})\\b`, "i").test(output);
  const refusal = run.refusedByMount.findLast(({ error, path }) => isError(error) || output.includes(basename(path)));
  if (problem.kind !== "restart-failed" || !storage || !refusal) return undefined;
  return { is: "refused by the mount", storage, call: refusal.call, path: refusal.path };
}

/** A run that ends where the old command did may have taken its limit from the save. */
function overriddenIn({
  problem,
  inspection: { run },
  expectation: { change, reference },
}: Evidence): Cause | undefined {
  if (problem.kind === "diverged" && problem.subject === "settings")
    return { is: "overridden by the save", keys: problem.keys };
  const endsAsBefore =
    change &&
    problem.kind === "wrong-steps" &&
    pointsOf(run).at(-1)?.position === pointsOf(change.before).at(-1)?.position;
  const keys = endsAsBefore ? savedSettingsKeptBy(run, change.before, reference) : [];
  return keys.length > 0 ? { is: "overridden by the save", keys } : undefined;
}

function causeOnFullDisk(evidence: Evidence): Cause | undefined {
  const { point, points, problem } = evidence;
  const { moment, between: [before] = [] } = point;
  if (moment.is !== "disk full") return undefined;
  // Clearing away the file that failed is right. Putting it in place is not, nor is deleting an older one.
  const isAtFault = (action: Action) =>
    action.did === "renaming"
      ? isUnder(moment.path, action.from)
      : action.did === "deleting" && problem.kind === "lost-work" && points[before ?? -1]?.state.has(action.path);
  const next = moment.afterwards.find(isAtFault);
  return next ? { is: "goes on after a failed write", path: moment.path, next } : causeInSave(evidence);
}

function causeOfDamage({ point: { moment }, problem }: Evidence): Cause | undefined {
  if (moment.is !== "damaged") return undefined;
  const does =
    problem.kind === "restart-failed"
      ? "fails"
      : problem.kind === "diverged"
        ? "trains on"
        : problem.kind === "lost-work" && problem.startedOver && "starts over";
  return does ? { is: "no fall-back", path: moment.path, how: moment.how, does } : undefined;
}

function causeAfterDeath(evidence: Evidence): Cause | undefined {
  const { point, problem, points, options } = evidence;
  const { moment, between } = point;
  if (moment.is !== "rank killed") return undefined;
  if (moment.sequel === "went on waiting") return { is: "waits for a dead rank", rank: moment.rank };
  if (moment.sequel)
    return problem.kind === "lost-work" && options.resume ? { is: "started anew without resuming" } : undefined;
  const seen = causeInSave(evidence);
  if (seen?.is !== "unfinished save" && seen?.is !== "pointer first" && seen?.is !== "two saves") return seen;
  const whole = points[between?.[1] ?? -1]?.state ?? point.state;
  const missing = [...whole.keys()].find((path) => sizeOf(whole.get(path)) > 0 && !point.state.has(path));
  return missing && seen.is !== "two saves" ? { is: "a save without a rank", rank: moment.rank, missing } : seen;
}
