import { basename } from "node:path";
import { patternOf } from "../../base/names.ts";
import { isAboutKept } from "../../judge/problem.ts";
import type { Suspect } from "../confirm/groups.ts";
import { sizeOf } from "../media/state.ts";
import { type CrashPoint, isSignal } from "../plan/crash-point.ts";
import type { Cause, Evidence, SweepResults } from "./cause.ts";
import { areNeighboursSound, causeInSave, deletedSaveOf, olderSaveOf } from "./causes-in-saves.ts";
import { causeAfterDeath, causeOfDamage, causeOnFullDisk, overriddenIn, refusalIn } from "./causes-on-clusters.ts";
import { newFolderOf } from "./new-folder.ts";
import { lostWarningOf } from "./warning.ts";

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
  if (moment.killed?.is === "after" && moment.killed.did === "deleting") {
    const { path } = moment.killed;
    const isPutBack = ({ origin, state }: CrashPoint, index: number) =>
      origin === point.origin && state.has(path) && inspections[index] && !inspections[index].problem;
    return points.some(isPutBack) ? { is: "old save gone", path, isDeleted: true } : undefined;
  }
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
