import type { Kill } from "../../judge/case.ts";
import { EMPTY_STATE, holds } from "../media/state.ts";
import { hasLinesForEachStep, type Steps, savesBetweenLines } from "./cadence.ts";
import { type CrashPoint, identified, type Moment } from "./crash-point.ts";
import { laggingPointsOf } from "./lagging.ts";
import type { Life, Signalled } from "./life.ts";
import { likenessesOf } from "./likeness.ts";
import { momentsOf, sorter } from "./moments.ts";
import { type FilesRead, type Save, type Step, savesOf, tellsLate } from "./saves.ts";
import { killsAfterSignal, signalPointsOf } from "./signalled.ts";

export interface PlanInput {
  readonly steps: Steps;
  readonly first: Life;
  readonly second?: Life;
  readonly signalled?: readonly Signalled[];
  /** A run that resumed from a save which the signal caused. */
  readonly afterSignal?: Life;
  readonly read: FilesRead;
  readonly withLaggingSync: boolean;
}

const SECOND_KILLS = 4;

/** Every crash point of the recorded lives. A point refers to others by their index here. */
export function planOf(input: PlanInput): CrashPoint[] {
  const { steps, first, second, signalled = [], afterSignal, read, withLaggingSync } = input;
  const saves = savesOf(first, read, hasLinesForEachStep(steps));
  const points = firstLifePoints(saves, steps);
  const firstLife = [...points];
  if (withLaggingSync) points.push(...laggingPointsOf(firstLife));
  if (second) points.push(...secondKills(savesOf(second, read, hasLinesForEachStep(steps)), second, points, steps));
  points.push(...signalPointsOf(signalled, { known: points, saves, steps, read }));
  if (afterSignal) points.push(...killsAfterSignal(afterSignal, { known: points, saves, steps, read }));
  return points;
}

function firstLifePoints(saves: Save[], steps: Steps): CrashPoint[] {
  const start: Omit<CrashPoint, "stateId"> = {
    circumstance: "any kill",
    moment: { is: "the start" },
    state: EMPTY_STATE,
    kill: { reached: -1, at: 0, mayBeOver: false },
    sort: "start",
  };
  const points = [identified(start)];
  const isPlaced = steps.arePrinted && !tellsLate(saves);
  const betweenLines = savesBetweenLines(saves, steps);
  const sortOf = sorter(saves);
  const lastWrite = saves
    .flatMap(({ changes }) => changes)
    .findLast(({ paths, state }) => paths.some((path) => holds(state, path)));
  const lastCheckpoint = saves.findLastIndex(
    ({ files }, index) => index === 0 || files.some((file) => isRepeated(file, saves)),
  );

  for (const [index, save] of saves.entries()) {
    const moments = momentsOf(save);
    const between = [points.length - 1, points.length - 1 + moments.length] as const;
    const likenesses =
      index === 0
        ? []
        : likenessesOf(
            save,
            moments.map(({ moment }) => sortOf(moment)),
          );
    for (const [turn, { moment, state, change }] of moments.entries()) {
      const isSettled = turn === moments.length - 1;
      const { reached, at } = change;
      // A restart from inside a save may find that one or the one before.
      const cadences = new Set(
        isSettled || index === 0 ? [betweenLines[index]] : betweenLines.slice(index - 1, index + 1),
      );
      const kill: Kill = {
        reached,
        at,
        previous: points.length - 1,
        save: isSettled ? { files: save.files } : undefined,
        furthest: isPlaced ? reached + 2 : undefined,
        betweenLines: cadences.size === 1 ? [...cadences][0] : undefined,
        mayBeOver: !isPlaced && index >= lastCheckpoint ? true : undefined,
        isCleanUp: reached >= steps.positions.length - 1 && at > (lastWrite?.at ?? 0),
      };
      const circumstance = isSettled ? "any kill" : "a kill during a save";
      const sort = isSettled ? "settled" : sortOf(moment);
      const place = { save: index, likeness: likenesses[turn], between: isSettled ? undefined : between };
      points.push(identified({ circumstance, moment, state, kill, sort, ...place }));
    }
  }
  return points;
}

const isRepeated = (file: string, saves: Save[]) => saves.filter(({ files }) => files.includes(file)).length > 1;

function secondKills(
  saves: Save[],
  { start, resumedAfter = -1 }: Life,
  known: CrashPoint[],
  steps: Steps,
): CrashPoint[] {
  const knownStates = new Set(known.map(({ stateId }) => stateId));
  const previous = known.findIndex(({ state, circumstance }) => state === start && circumstance === "any kill");
  const lastStep = steps.positions.length - 1;
  const points = saves.flatMap(({ changes, files }): CrashPoint[] => {
    const { state, action, reached } = changes.at(-1) as Step;
    if (reached <= resumedAfter || files.length === 0) return [];
    const kill: Kill = {
      reached,
      at: steps.times[reached] ?? 0,
      previous,
      mayBeOver: steps.arePrinted ? undefined : true,
    };
    // What a run does once it is over is the first life's to show.
    if (reached >= lastStep && changes.some((change) => change.action.did === "deleting")) return [];
    const moment: Moment = { is: "after", ...action };
    return [identified({ circumstance: "a second kill", moment, state, kill, resumedAfter, sort: "second kill" })];
  });
  return points.slice(0, SECOND_KILLS).filter(({ stateId }) => !knownStates.has(stateId));
}
