import { hasLinesForEachStep } from "../plan/cadence.ts";
import { type CrashPoint, identified } from "../plan/crash-point.ts";
import type { Life } from "../plan/life.ts";
import type { PlannedSoFar } from "../plan/plan.ts";
import { savesOf } from "../plan/saves.ts";
import type { Fault } from "./fault.ts";
import { isNewTo, killsAfterResume, recordResumed } from "./later-life.ts";

const MOST_KILLS = 4;

/** A kill of a run that had resumed, after each of its first saves. */
export const secondKill: Fault = {
  resumesFromFirstSave: true,
  async record(input) {
    const origin = input.sound.find(({ point }) => point.circumstance === "any kill")?.point;
    if (!origin) return {};
    const life = await recordResumed(origin, input);
    return { plan: (planned) => [...planned.known, ...secondKillsOf(life, origin, planned)] };
  },
};

export function secondKillsOf(life: Life, origin: CrashPoint, { known, steps, read }: PlannedSoFar): CrashPoint[] {
  const previous = known.findIndex(({ state, circumstance }) => state === life.start && circumstance === "any kill");
  const saves = savesOf(life, read, hasLinesForEachStep(steps));
  const points = killsAfterResume(life, saves, origin, steps).flatMap(({ save, point }) => {
    // What a run does once it is over is the first life's to show.
    const isOver = point.kill.reached >= steps.positions.length - 1;
    if (isOver && save.changes.some(({ action }) => action.did === "deleting")) return [];
    const kill = { ...point.kill, previous };
    return identified({ ...point, circumstance: "a second kill", kill, sort: "second kill" });
  });
  return points.slice(0, MOST_KILLS).filter(isNewTo(known));
}
