import { patternOf } from "../base/names.ts";
import { pointsOf } from "../history/trace.ts";
import type { FinishedSave, Kill } from "./case.ts";
import type { Expectation } from "./expectation.ts";
import type { Inspection } from "./inspect.ts";
import { type LostWork, type Problem, placeOf } from "./problem.ts";

/** A kill, and what the restart from its state showed, if there was one. */
type Tried = { kill: Kill } & Partial<Inspection>;
type Floor = NonNullable<Kill["floor"]>;

/** Two saves of one state differ in size by less than this share, unless they are too small to hold one. */
const LEEWAY = 0.15;
const LARGEST_MARK = 1024;

const isAboutValues = ({ kind }: Problem) => kind === "diverged" || kind === "lost-log";

/** For each restart, the work that it lost. This shows only when restarts are set beside each other. */
export function lostWorkOf(restarts: Tried[], expectation: Expectation): (LostWork | undefined)[] {
  const furthestBefore = furthestPickUpsBefore(restarts, () => true);
  const bySaves = furthestPickUpsBefore(restarts, ({ save }) => save !== undefined);
  const isCheckpoint = checkpointTest(restarts, bySaves);
  const resuming = restarts.filter(({ pickUp, resumed }) => pickUp || resumed);
  const usesNoSave = resuming.every(({ kill }) => !kill.save);
  // A program may resume only from what its signal handler saved or marked. Its other saves count if they are of that
  // sort: named as that one is, or as large. An export of the weights alone is neither.
  const read = new Set(resuming.flatMap(({ run }) => run?.read?.map(patternOf) ?? []));
  const isAsLarge = (bytes = 0) =>
    bytes > LARGEST_MARK && resuming.some(({ kill }) => Math.abs((kill.savedBytes ?? 0) - bytes) <= LEEWAY * bytes);
  const isUnused = ({ files }: FinishedSave, { savedBytes }: Kill) =>
    usesNoSave && (files.some((file) => resuming.length === 0 || read.has(file)) || isAsLarge(savedBytes));
  const steps = pointsOf(expectation.reference);

  return restarts.map(({ kill, pickUp, problem }, index) => {
    if (pickUp === undefined || kill.isCleanUp || (problem && !isAboutValues(problem))) return undefined;
    const earlier = furthestBefore[index];
    const { save, reached } = kill;
    // The line that was printed as a save landed says nothing of its step. It must only lead further than the one before.
    const ignoresSave = save && isCheckpoint(save) && pickUp <= (bySaves[index] ?? 0);
    const ignoresAll = save && isUnused(save, kill) && (save.begun ?? reached) < steps.length - 1;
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
    const at = placeOf(pickUp, expectation) ?? { axis: expectation.dialect[0]?.axis ?? "step", position: 0 };
    const placed = { ...floor, at: placeOf(floor.step, expectation) };
    return { kind: "lost-work", pickUp: at, startedOver: pickUp === 0, floor: placed };
  });
}

/** For each restart, the furthest pick-up from any state before its own that counts. */
function furthestPickUpsBefore(restarts: Tried[], counts: (kill: Kill) => boolean): (number | undefined)[] {
  const furthest: (number | undefined)[] = [];
  for (const previous of restarts.map(({ kill }) => kill.previous ?? -1)) {
    const { kill, pickUp, problem } = restarts[previous] ?? {};
    // A torn state can hold a new step beside old weights. A finished save holds its step, whatever else it lacks.
    const isTrusted = !problem || (isAboutValues(problem) && kill?.save);
    const isCounted = isTrusted && kill && counts(kill);
    const known = [furthest[previous], isCounted ? pickUp : undefined].filter((step) => step !== undefined);
    furthest.push(known.length > 0 ? Math.max(...known) : undefined);
  }
  return furthest;
}

/** A save is a checkpoint if it wrote every kind of file that the saves did which restarts were seen to go on from. */
function checkpointTest(restarts: Tried[], bySaves: (number | undefined)[]): (save: FinishedSave) => boolean {
  /** Whether the newest finished save before each point was restarted from. */
  const isKnown: boolean[] = [];
  const used = restarts.flatMap(({ kill: { save, previous = -1, reached }, run, pickUp = 0 }, index) => {
    const wasKnown = isKnown[previous] ?? true;
    isKnown.push(save ? run !== undefined : wasKnown);
    const isItsOwn = wasKnown || pickUp >= (save?.begun ?? reached);
    return save && pickUp > (bySaves[index] ?? 0) && isItsOwn ? [save.files] : [];
  });
  const [first = [], ...others] = used;
  const core = first.filter((file) => others.every((files) => files.includes(file)));
  return ({ files }) => core.length > 0 && core.every((file) => files.includes(file));
}
