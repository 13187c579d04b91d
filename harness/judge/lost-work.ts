import { patternOf } from "../base/names.ts";
import { pointsOf } from "../history/trace.ts";
import type { FinishedSave, Kill, Restart } from "./case.ts";
import type { Expectation } from "./expectation.ts";
import type { Inspection } from "./inspect.ts";
import type { LostWork, Problem } from "./problem.ts";

type Floor = NonNullable<Kill["floor"]>;

const isAboutValues = ({ kind }: Problem) => kind === "diverged" || kind === "lost-log";

/** For each restart, the work that it lost. This shows only when restarts are set beside each other. */
export function lostWorkOf(
  restarts: Restart[],
  inspections: (Inspection | undefined)[],
  expectation: Expectation,
): (LostWork | undefined)[] {
  const furthestBefore = furthestPickUpsBefore(restarts, inspections, () => true);
  const bySaves = furthestPickUpsBefore(restarts, inspections, ({ kill }) => kill.save !== undefined);
  const isCheckpoint = checkpointTest(restarts, inspections, bySaves);
  const resuming = [...inspections.entries()].filter(([, each]) => each?.pickUp || each?.resumed);
  const usesNoSave = resuming.every(([index]) => !restarts[index]?.kill.save);
  // A program may resume only from what its signal handler saved or marked. Its other saves count if they are of that sort.
  const read = new Set(resuming.flatMap(([, each]) => each?.run.read?.map(patternOf) ?? []));
  const isUnused = ({ files }: FinishedSave) =>
    usesNoSave && files.some((file) => resuming.length === 0 || read.has(file));
  const steps = pointsOf(expectation.reference);

  return restarts.map(({ kill }, index) => {
    const { pickUp, problem } = inspections[index] ?? {};
    if (pickUp === undefined || kill.isCleanUp || (problem && !isAboutValues(problem))) return undefined;
    const earlier = furthestBefore[index];
    const { save, reached } = kill;
    // The line that was printed as a save landed says nothing of its step. It must only lead further than the one before.
    const ignoresSave = save && isCheckpoint(save) && pickUp <= (bySaves[index] ?? 0);
    const ignoresAll = save && isUnused(save) && (save.begun ?? reached) < steps.length - 1;
    const floors: (Floor | false | undefined)[] = [
      kill.floor,
      earlier !== undefined && { step: earlier, by: "earlier-restart" },
      ignoresSave && { step: save.begun ?? reached, by: "finished-save" },
      // Where there is a line for each epoch, starting over after the first already loses a whole one.
      ignoresAll &&
        reached >= 0 && { step: kill.betweenLines === false ? Math.max(reached, 1) : reached, by: "unused-save" },
    ];
    const floor = floors.find((each) => each && pickUp < each.step);
    if (!floor) return undefined;
    const axis = expectation.dialect[0]?.axis ?? "step";
    const placeOf = (step: number) => steps[step] && { axis, position: steps[step].position };
    const at = placeOf(pickUp) ?? { axis, position: 0 };
    return { kind: "lost-work", pickUp: at, startedOver: pickUp === 0, floor: { ...floor, at: placeOf(floor.step) } };
  });
}

/** For each restart, the furthest pick-up from any state before its own that counts. */
function furthestPickUpsBefore(
  restarts: Restart[],
  inspections: (Inspection | undefined)[],
  counts: (restart: Restart) => boolean,
): (number | undefined)[] {
  const furthest: (number | undefined)[] = [];
  for (const { kill } of restarts) {
    const { previous = -1 } = kill;
    const { pickUp, problem } = inspections[previous] ?? {};
    // A torn state can hold a new step beside old weights. A finished save holds its step, whatever else it lacks.
    const isTrusted = !problem || (isAboutValues(problem) && restarts[previous]?.kill.save);
    const isCounted = isTrusted && restarts[previous] && counts(restarts[previous]);
    const known = [furthest[previous], isCounted ? pickUp : undefined].filter((step) => step !== undefined);
    furthest.push(known.length > 0 ? Math.max(...known) : undefined);
  }
  return furthest;
}

/** A save is a checkpoint if it wrote every kind of file that the saves did which restarts were seen to go on from. */
function checkpointTest(
  restarts: Restart[],
  inspections: (Inspection | undefined)[],
  bySaves: (number | undefined)[],
): (save: FinishedSave) => boolean {
  /** Whether the newest finished save before each point was restarted from. */
  const isKnown: boolean[] = [];
  const used = restarts.flatMap(({ kill: { save, previous = -1, reached } }, index) => {
    const { pickUp = 0 } = inspections[index] ?? {};
    const wasKnown = isKnown[previous] ?? true;
    isKnown.push(save ? inspections[index] !== undefined : wasKnown);
    const isItsOwn = wasKnown || pickUp >= (save?.begun ?? reached);
    return save && pickUp > (bySaves[index] ?? 0) && isItsOwn ? [save.files] : [];
  });
  const [first = [], ...others] = used;
  const core = first.filter((file) => others.every((files) => files.includes(file)));
  return ({ files }) => core.length > 0 && core.every((file) => files.includes(file));
}
