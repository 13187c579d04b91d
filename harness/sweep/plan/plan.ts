import type { Kill } from "../../judge/case.ts";
import { holds } from "../media/state.ts";
import { hasLinesForEachStep, type Steps, savesBetweenLines } from "./cadence.ts";
import type { CrashPoint } from "./crash-point.ts";
import type { Life } from "./life.ts";
import { likenessesOf } from "./likeness.ts";
import { momentsOf, sorter } from "./moments.ts";
import { type FilesRead, type Save, savesOf, tellsLate } from "./saves.ts";

export interface PlanInput {
  readonly steps: Steps;
  readonly first: Life;
  readonly read: FilesRead;
}

export interface PlannedSoFar extends PlanInput {
  readonly known: readonly CrashPoint[];
  /** The saves of the first life, and for each what a kill at any of its moments leaves. The last has it finished. */
  readonly saves: Save[];
  readonly moments: Omit<CrashPoint, "stateId" | "circumstance">[][];
}

/** Gives the points so far, with its own added. A point refers to others by their index there. */
export type Planner = (planned: PlannedSoFar) => CrashPoint[];

/** Every crash point of these faults. */
export function planOf(input: PlanInput, faults: readonly { plan?: Planner }[]): CrashPoint[] {
  const saves = savesOf(input.first, input.read, hasLinesForEachStep(input.steps));
  const moments = momentsIn(saves, input.steps);
  return faults.reduce((known: CrashPoint[], { plan }) => plan?.({ ...input, saves, moments, known }) ?? known, []);
}

function momentsIn(saves: Save[], steps: Steps): PlannedSoFar["moments"] {
  const isPlaced = steps.arePrinted && !tellsLate(saves);
  const betweenLines = savesBetweenLines(saves, steps);
  const sortOf = sorter(saves);
  const lastWrite = saves
    .flatMap(({ changes }) => changes)
    .findLast(({ paths, state }) => paths.some((path) => holds(state, path)));
  const isRepeated = (file: string) => saves.filter(({ files }) => files.includes(file)).length > 1;
  const lastCheckpoint = saves.findLastIndex(({ files }, index) => index === 0 || files.some(isRepeated));

  return saves.map((save, index) => {
    const moments = momentsOf(save);
    const sorts = moments.map(({ moment }) => sortOf(moment));
    const likenesses = index === 0 ? [] : likenessesOf(save, sorts);
    return moments.map(({ moment, state, change }, turn) => {
      const isSettled = turn === moments.length - 1;
      const { reached, at } = change;
      // A restart from inside a save may find that one or the one before.
      const cadences = new Set(
        isSettled || index === 0 ? [betweenLines[index]] : betweenLines.slice(index - 1, index + 1),
      );
      const kill: Kill = {
        reached,
        at,
        save: isSettled ? { files: save.files, begun: save.changes[0]?.reached } : undefined,
        savedBytes: isSettled ? save.bytes : undefined,
        furthest: isPlaced ? reached + 2 : undefined,
        betweenLines: cadences.size === 1 ? [...cadences][0] : undefined,
        mayBeOver: !isPlaced && index >= lastCheckpoint ? true : undefined,
        isCleanUp: reached >= steps.positions.length - 1 && at > (lastWrite?.at ?? 0),
      };
      const sort = isSettled ? "settled" : sortOf(moment);
      return { moment, state, kill, sort, save: index, likeness: likenesses[turn] };
    });
  });
}
