import { patternOf } from "../../base/names.ts";
import type { Kill } from "../../judge/evidence.ts";
import { cutTo, EMPTY_STATE, holds, identityOf, isObject, type State, sizeOf } from "../media/state.ts";
import { hasLinesForEachStep, type Steps, savesBetweenLines } from "./cadence.ts";
import type { CrashPoint, Moment } from "./crash-point.ts";
import { laggingPointsOf } from "./lagging.ts";
import type { Life, Signalled } from "./life.ts";
import { likenessesOf } from "./likeness.ts";
import { type FilesRead, type Save, type Step, savesOf, tellsLate } from "./saves.ts";

export interface PlanInput {
  readonly steps: Steps;
  readonly first: Life;
  readonly second?: Life;
  readonly signalled?: Signalled;
  readonly read: FilesRead;
  readonly withLaggingSync: boolean;
}

const LARGE_WRITE = 4096;
const SECOND_KILLS = 4;

/** Every crash point of the recorded lives. A point refers to others by their index here. */
export function planOf({ steps, first, second, signalled, read, withLaggingSync }: PlanInput): CrashPoint[] {
  const saves = savesOf(first, read, hasLinesForEachStep(steps));
  const points = firstLifePoints(saves, steps);
  const firstLife = [...points];
  if (withLaggingSync) points.push(...laggingPointsOf(firstLife));
  if (second) points.push(...secondKills(savesOf(second, read, hasLinesForEachStep(steps)), second, points, steps));
  if (signalled) points.push(...afterSignal(signalled, points, saves, steps));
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
    const likenesses = index === 0 ? [] : likenessesOf(save, moments.map(({ moment }) => sortOf(moment)));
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

const identified = (point: Omit<CrashPoint, "stateId">): CrashPoint => ({ ...point, stateId: identityOf(point.state) });

const isRepeated = (file: string, saves: Save[]) => saves.filter(({ files }) => files.includes(file)).length > 1;

/** Each state of a save, with a half-written one for each large write. */
function momentsOf({ changes }: Save): { moment: Moment; state: State; change: Step }[] {
  const wholeSizes = new Map<string, number>();
  const backwards = changes.toReversed().flatMap((change) => {
    const { state, before, action, paths } = change;
    const { path } = action;
    // An object appears whole or not at all.
    if (isObject(path)) return [{ change, state, moment: { is: "after", ...action } as Moment }];
    const entry = state.get(path);
    const size = sizeOf(entry);
    const whole = Math.max(size, entry ? (wholeSizes.get(path) ?? 0) : 0);
    wholeSizes.set(path, whole);
    const writing = (bytes: number): Moment => ({ is: "while writing", path, bytes, whole });
    const isPartial = entry?.type === "file" && size < whole && action.did !== "renaming";
    const own = { change, state, moment: isPartial ? writing(size) : ({ is: "after", ...action } as const) };
    const old = sizeOf(before.get(path));
    if (entry?.type !== "file" || paths.length > 1 || !before.has(path) || size - old < LARGE_WRITE) return [own];
    const half = Math.floor((old + size) / 2);
    return [own, { change, state: new Map(state).set(path, cutTo(entry, half)), moment: writing(half) }];
  });
  return backwards.reverse();
}

/** Temporary files have random names, so all that no save leaves behind and no other save uses are of one sort. */
function sorter(saves: Save[]): (moment: Moment) => string {
  const uses = new Map<string, number>();
  for (const { changes } of saves) {
    const { state } = changes.at(-1) as Step;
    for (const pattern of new Set(changes.flatMap(({ paths }) => paths.map(patternOf))))
      uses.set(pattern, (uses.get(pattern) ?? 0) + 1);
    for (const path of state.keys()) uses.set(patternOf(path), Infinity);
  }
  return (moment) => {
    const pattern = "path" in moment ? patternOf(moment.path) : "";
    const what =
      moment.is === "while writing" ? (moment.bytes === 0 ? "opened" : "part") : "did" in moment && moment.did;
    return `${what} ${(uses.get(pattern) ?? 0) > 1 ? pattern : "temporary"}`;
  };
}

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

function afterSignal(signalled: Signalled, known: CrashPoint[], saves: Save[], steps: Steps): CrashPoint[] {
  const { state, signalledAt, reached, isWithheld, mustSave, isOtherRun } = signalled;
  const lastStep = steps.positions.length - 1;
  // A background save that had finished by then in the recording need not have in this run.
  const isInStep = steps.arePrinted && !saves.some(({ changes }) => changes.some(({ background }) => background));
  const previous = known.findLastIndex(
    ({ circumstance, kill }) => circumstance === "any kill" && kill.reached < signalledAt - 1,
  );
  const point = identified({
    circumstance: "SIGTERM",
    moment: { is: "signalled", isWithheld },
    state,
    signalledAt,
    sort: "signal",
    kill: {
      reached,
      at: steps.times[reached] ?? 0,
      previous: isInStep && !tellsLate(saves) ? previous : undefined,
      floor: mustSave ? { step: signalledAt, by: "signal" } : undefined,
      mayBeOver: reached >= lastStep - 1 || !steps.arePrinted,
      // A program that ignored the signal and finished may have tidied up.
      isCleanUp: reached >= lastStep,
      isOtherRun,
    },
  });
  return mustSave || !known.some(({ stateId }) => stateId === point.stateId) ? [point] : [];
}
