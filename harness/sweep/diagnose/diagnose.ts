// Explains confirmed findings: what was lost, why, and at which lines.
import { join, relative } from "node:path";
import { messageOf } from "../../base/errors.ts";
import { hasSteps, pointsOf } from "../../history/trace.ts";
import { lostBehind } from "../../judge/decide.ts";
import type { Inspection } from "../../judge/inspect.ts";
import { isAboutKept } from "../../judge/problem.ts";
import type { Lost } from "../../judge/state/lost.ts";
import { PARTS, type Part } from "../../model/parts.ts";
import type { Group, Suspect } from "../confirm/groups.ts";
import { isUnder } from "../media/listing.ts";
import { EMPTY_STATE } from "../media/state.ts";
import { restartsOtherwise } from "../options.ts";
import type { Observer } from "../outcome.ts";
import type { Cause, SweepResults } from "./cause.ts";
import { causeOf } from "./cause-of.ts";
import type { Diagnosis } from "./diagnosis.ts";
import type { Loss } from "./losses.ts";
import { type Diagnosing, findLostState, type LostState, type Subject } from "./lost-state.ts";
import { runRestart, type Stepped, type Stepping, wholePathOf } from "./runs.ts";
import { overwrittenSaveIn, type Scene } from "./scene.ts";
import { sourcesOf } from "./sources.ts";
import { whereRanksWait } from "./waiting.ts";

export type Diagnose = (group: Group) => Promise<Diagnosis>;

type Sweep = Omit<Diagnosing, "expectation"> & Observer & { firstSaver: () => Promise<Stepped> };
type Results = Pick<SweepResults, "points" | "inspections" | "trials"> & Pick<Diagnosing, "expectation">;

export const mayStepThrough = ({ options, recording }: Stepping): boolean =>
  options.probe && !recording.launch.unprobed;

export function diagnoser(sweep: Sweep, results: Results): Diagnose {
  const { places, options, recording } = sweep;
  const diagnosing = { ...sweep, expectation: results.expectation };
  const onDisk = (file: string) =>
    isUnder(file, places.workingFolder) ? join(options.cwd, relative(places.workingFolder, file)) : file;
  const nameOf = (file: string) => (isUnder(onDisk(file), options.cwd) ? relative(options.cwd, onDisk(file)) : file);
  const allowed: Part[] = options.allow;
  const emptyScene: Scene = {
    ...{ savers: [], restarts: [], state: EMPTY_STATE, read: [], joins: [] },
    storage: options.storage,
    wholePathOf: (path) => wholePathOf(path, places),
    nameOf,
  };
  /** Any run that saves shows which lines write which files. */
  let anySaver: Stepped | undefined;

  async function diagnose(group: Group, mayStep: boolean): Promise<Diagnosis> {
    const witness = group.witness as Suspect;
    const steps = pointsOf(results.expectation.reference).length;
    const seen = causeOf(witness, {
      ...results,
      outside: recording.launch.outside ?? {},
      workingFolder: places.workingFolder,
      options,
      steps,
    });
    const { strike, state: start } = witness.point;
    // The lines of a script are read from it, and no restart shows where a run that was struck went wrong.
    if (strike) {
      const waits = mayStep && strike.is === "a rank's death" && seen?.is === "waits for a dead rank";
      const waiting = waits ? await whereRanksWait(sweep, start, strike) : undefined;
      const scene = {
        ...emptyScene,
        savers: seen?.is === "started anew without resuming" && mayStep ? (await sweep.firstSaver()).notes : [],
        waiting,
      };
      return {
        losses: [],
        lost: unexplained(witness, undefined, seen),
        isComplete: false,
        cause: seen,
        sources: sourcesOf(scene, [], seen, onDisk),
        scene,
      };
    }
    if (mayStep) sweep.tell({ is: "diagnosing", kind: group.kind, circumstance: group.circumstance });
    const subject =
      mayStep && !restartsOtherwise(options) && mayBeOfState(witness, seen)
        ? subjectOf(group.members, results)
        : undefined;
    const found = subject && (await findLostState(diagnosing, subject));
    if (mayStep && !subject?.earlier) anySaver ??= found?.saver;
    if (mayStep && !found?.losses) anySaver ??= await sweep.firstSaver();

    const { state } = found?.checkpoint ?? witness.point;
    const needsRestart = mayStep && anySaver?.notes.length && !found?.losses && witness.problem.kind !== "hang";
    const restart = needsRestart ? await runRestart(sweep, state, {}) : found?.restart;
    const scene: Scene = {
      ...emptyScene,
      savers: (found?.losses ? found.saver : anySaver)?.notes ?? [],
      restarts: restart?.notes ?? [],
      state,
      read: restart?.trace.read ?? [],
      saved: found?.checkpoint?.saved,
      joins: found?.checkpoint?.joins ?? [],
    };
    const isAllowed = ({ part, why }: Loss) => allowed.includes(part) && why?.is !== "another rank";
    const losses = (found?.losses ?? []).filter((loss) => !isAllowed(loss));
    losses.sort((a, b) => PARTS.indexOf(a.part) - PARTS.indexOf(b.part));
    const lost = unexplained(witness, found, seen).filter(
      ({ part, isCertain }) => isCertain || !allowed.includes(part),
    );
    // What only restates the evidence gives way to a loss with its cause.
    const isVague =
      seen?.is === "begins again" || seen?.is === "full count again" || seen?.is === "position not restored";
    const overwritten = witness.circumstance === "any kill" && !seen ? overwrittenSaveIn(scene) : undefined;
    const own =
      isVague &&
      losses.some(({ why, part }) => why && (seen.is === "begins again" || part === "data" || part === "other"))
        ? undefined
        : seen;
    const cause: Cause | undefined = overwritten ? { is: "numbered again", path: overwritten } : own;
    const sources = sourcesOf(scene, losses, cause, onDisk);
    const { failure } = [...scene.savers, ...scene.restarts].find((notes) => notes.failure) ?? {};
    return { losses, lost, isComplete: found?.isComplete ?? false, cause, sources, scene, failure };
  }

  // The verdict stands without this, and must not be lost to it.
  return (group) =>
    diagnose(group, mayStepThrough(sweep)).catch(async (error) => {
      sweep.signal?.throwIfAborted();
      return { ...(await diagnose(group, false)), failure: messageOf(error) };
    });
}

/** The restart was given the wrong files, so whatever it then lacks is an effect. */
const isOfFiles = (cause?: Cause) => cause !== undefined && !OF_WHOLE_SAVES.includes(cause.is);

const OF_WHOLE_SAVES: Cause["is"][] = [
  "begins again",
  "full count again",
  "position not restored",
  "second resume",
  "signal in a save",
  "signal in a step",
  "unlike other saves",
];

/** A restart from a whole save that went wrong, for no reason that the files give. */
function mayBeOfState({ problem }: Suspect, seen?: Cause): boolean {
  const isOfValues = problem.kind === "diverged" ? !isAboutKept(problem) : problem.kind === "wrong-steps";
  return !isOfFiles(seen) && (isOfValues || seen?.is === "position not restored");
}

/**
 * The one that lacks the most. A schedule or a best score has not moved by the first save, and after the last too little is
 * left to see what a loss does, so of equals it is one in the middle.
 */
export function subjectOf(
  members: Omit<Suspect, "problem">[],
  { points, inspections, expectation }: Results,
): Subject | undefined {
  const [{ circumstance } = { circumstance: undefined }] = members;
  const hasSeam = ({ overlaps, run, resumed }: Inspection) =>
    run.inside.updates.size > 0 ? (overlaps[0]?.start ?? 0) > 0 : resumed || hasSteps(run);
  const alike = members.filter((each) => each.circumstance === circumstance && hasSeam(each.inspection));
  const inMidRun = alike.filter(({ point }) => point.kill.reached < pointsOf(expectation.reference).length - 1);
  const usable = inMidRun.length > 0 ? inMidRun : alike;
  if (circumstance !== "any kill" && circumstance !== "a second kill") return undefined;
  const lackOf = ({ inspection }: (typeof usable)[number]) =>
    new Set(inspection.lost.flatMap(({ part, isCertain }) => (isCertain ? part : []))).size;
  const most = Math.max(...usable.map(lackOf));
  const equals = usable.filter((each) => lackOf(each) === most).sort((a, b) => a.index - b.index);
  const chosen = equals[equals.length === 2 ? 1 : (equals.length - 1) >> 1];
  if (!chosen || circumstance === "any kill") return chosen;
  const { previous = -1 } = chosen.point.kill;
  const [point, inspection] = [points[previous], inspections[previous]];
  return point && inspection && { ...chosen, earlier: { point, inspection } };
}

function unexplained(witness: Suspect, found: LostState | undefined, seen: Cause | undefined): Lost[] {
  // A key that differs in a later save is an effect, and a generator or a number is a cause only once that was tested.
  const isShown = ({ part, how, isCertain, isLikely }: Lost) =>
    isCertain || how === "dropped" || part === "data" || isLikely;
  if (!found?.losses) {
    const shown = lostBehind(witness).filter((lost) => isShown(lost) && (lost.isCertain || !isOfFiles(seen)));
    // With other batches, nothing shows that a generator mattered.
    const isUntested = ({ part, how }: Lost) =>
      part === "random" && how !== "of another rank" && shown.some((each) => each.part === "data");
    return shown.filter((lost) => !isUntested(lost));
  }
  const { losses, remaining, isComplete } = found;
  const isTold = ({ part, how }: Lost) =>
    losses.some((loss) => (how === "dropped" ? loss.why?.is === "saved at another moment" : loss.part === part));
  const hasInputs = losses.some(({ differences }) => differences.some(({ place }) => place.kind === "iterator"));
  return remaining.filter(
    (lost) =>
      isShown(lost) &&
      !isTold(lost) &&
      !(lost.part === "random" && (isComplete || hasInputs || lost.how !== "as at the start")),
  );
}
