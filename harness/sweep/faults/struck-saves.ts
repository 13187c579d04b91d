// What the faults share that strike a run in the middle of a save.
import { groupBy } from "../../base/group-by.ts";
import { patternOf } from "../../base/names.ts";
import { hasLinesForEachStep } from "../plan/cadence.ts";
import type { CrashPoint } from "../plan/crash-point.ts";
import { type Save, savesOf } from "../plan/saves.ts";
import { SaveCalls } from "../strikes/save-calls.ts";
import type { FaultInput } from "./fault.ts";
import { type Beginning, once, readingOf, runFrom } from "./later-life.ts";

/** Such as the usual save, the best one and the last. */
const MOST_KINDS_OF_SAVE = 3;

/** The steps, as indexes into the reference, after which a save began and ended. */
export const spanOf = ({ changes }: Save) => ({
  begun: changes[0]?.reached ?? -1,
  ended: changes.at(-1)?.reached ?? -1,
});

/** One save of each kind, the usual kind first. The second has an older one to lose, and the most later ones to do so in. */
export function savesToStrike({ recording: { life, steps } }: FaultInput, { firstStep }: Beginning): Save[] {
  const saves = savesOf(life, new Set(), hasLinesForEachStep(steps));
  const usable = saves.filter((save) => save.files.length > 0 && spanOf(save).begun >= firstStep);
  const kinds = [...groupBy(usable, ({ files }) => String(files.toSorted())).values()].sort(
    (a, b) => b.length - a.length,
  );
  const isMidRun = (save: Save) => spanOf(save).ended < steps.positions.length - 1;
  return kinds.slice(0, MOST_KINDS_OF_SAVE).map((alike) => alike.slice(0, 2).findLast(isMidRun) ?? (alike[0] as Save));
}

/** The calls that a run makes from the step after which this save begins, or from `stepsEarlier`. */
export async function callsOf(save: Save, input: FaultInput, beginning: Beginning, stepsEarlier = 0) {
  const { begun, ended } = spanOf(save);
  const { state, stateId, firstStep } = beginning;
  const window = { from: Math.max(1, begun - firstStep + 1 - stepsEarlier), to: ended - firstStep + 1 };
  return once(input, `calls ${JSON.stringify([window, stateId])}`, async () => {
    const order = { state, purpose: "listed", isSignalled: true };
    const { watcher } = await runFrom(order, () => new SaveCalls(window, readingOf(input)), input);
    return { afterSteps: window.from, calls: watcher.calls, ranks: watcher.ranks };
  });
}

export const sortOfCall = ({ kind, path }: { kind: string; path: string }): string => `${kind} ${patternOf(path)}`;

/** The indexes of the points between saves that lie before and after the save which begins at this step. */
export function pointsAround(begun: number, known: readonly CrashPoint[]): [number, number] {
  const isSettled = ({ circumstance }: CrashPoint) => circumstance === "any kill";
  const after = known.findIndex((point) => isSettled(point) && point.kill.reached >= begun);
  return [known.findLastIndex((point, index) => isSettled(point) && (after < 0 || index < after)), after];
}
