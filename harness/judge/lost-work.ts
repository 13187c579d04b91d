import { pointsOf } from "../history/trace.ts";
import type { FinishedSave, Kill, Restart } from "./case.ts";
import type { Expectation } from "./expectation.ts";
import type { Inspection } from "./inspect.ts";
import type { LostWork } from "./problem.ts";

type Floor = NonNullable<Kill["floor"]>;

/** For each restart, the work that it lost. This shows only when restarts are set beside each other. */
export function lostWorkOf(
  restarts: Restart[],
  inspections: (Inspection | undefined)[],
  expectation: Expectation,
): (LostWork | undefined)[] {
  const furthestBefore = furthestPickUpsBefore(restarts, inspections);
  const isCheckpoint = checkpointTest(restarts, inspections, furthestBefore);
  const neverResumes = inspections.every((inspection) => !inspection?.pickUp && !inspection?.resumed);
  const steps = pointsOf(expectation.reference);

  return restarts.map(({ kill }, index) => {
    const { pickUp, problem } = inspections[index] ?? {};
    if (pickUp === undefined || kill.isCleanUp || (problem && problem.kind !== "diverged")) return undefined;
    const earlier = furthestBefore[index];
    const { save, reached } = kill;
    // The step that a save holds cannot be seen from outside, but it must be further than the one before it held.
    const ignoresSave = save && isCheckpoint(save) && pickUp <= (earlier ?? 0);
    const ignoresAll = save && neverResumes && save.files.length > 0 && reached < steps.length - 1;
    const floors: (Floor | false | undefined)[] = [
      kill.floor,
      earlier !== undefined && { step: earlier, by: "earlier-restart" },
      ignoresSave && { step: reached, by: "finished-save" },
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

/** For each restart, the furthest pick-up from any state before its own. */
function furthestPickUpsBefore(restarts: Restart[], inspections: (Inspection | undefined)[]): (number | undefined)[] {
  const furthest: (number | undefined)[] = [];
  for (const { kill } of restarts) {
    const { previous = -1 } = kill;
    const { pickUp, problem } = inspections[previous] ?? {};
    // A torn state can hold a new step beside old weights. A finished save holds its step, whatever else it lacks.
    const isTrusted = !problem || (problem.kind === "diverged" && restarts[previous]?.kill.save);
    const known = [furthest[previous], isTrusted ? pickUp : undefined].filter((step) => step !== undefined);
    furthest.push(known.length > 0 ? Math.max(...known) : undefined);
  }
  return furthest;
}

/** A save is a checkpoint if it wrote every kind of file that the saves did which restarts were seen to go on from. */
function checkpointTest(
  restarts: Restart[],
  inspections: (Inspection | undefined)[],
  furthestBefore: (number | undefined)[],
): (save: FinishedSave) => boolean {
  const lastSave: number[] = [];
  const used = restarts.flatMap(({ kill: { save, previous = -1, reached } }, index) => {
    const { pickUp = 0 } = inspections[index] ?? {};
    const before = lastSave[previous] ?? 0;
    lastSave.push(save ? Math.max(before, pickUp) : before);
    const isItsOwn = pickUp >= reached || furthestBefore[index] === pickUp;
    return save && pickUp > before && isItsOwn ? [save.files] : [];
  });
  const [first = [], ...others] = used;
  const core = first.filter((file) => others.every((files) => files.includes(file)));
  return ({ files }) => core.length > 0 && core.every((file) => files.includes(file));
}
