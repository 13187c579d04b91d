// The moments at which a warning signal is sent.

import { groupBy } from "../../base/group-by.ts";
import { pointsOf } from "../../history/trace.ts";
import { savesOf } from "../plan/saves.ts";
import type { Recorded } from "../record/record.ts";
import type { Cue } from "./strike.ts";

const MOST_STEPS = 8;
const MOST_BATCHES = 2;
const SHARES_OF_A_SAVE = [0, 1 / 3, 2 / 3, 1];
const SHARES_OF_A_STEP = [0.4, 0.8];
/** A signal cannot be aimed at a part of a quicker step. */
const LEAST_STEP_MS = 20;

/** The step that lies furthest from a save, and then every other distinct moment of its save cycle. */
export function cuesOf({ life, trace }: Recorded, first: number): Cue[] {
  const points = pointsOf(trace);
  const changes = groupBy(life.changes, ({ reached }) => reached);
  // Not the first step or the last two, where a stop shows little.
  const usable = [...points.keys()].slice(first + 1, -2);
  const step = furthestFromASave(new Set(changes.keys()), usable) ?? (first + points.length) >> 1;
  if (!points[step]) return [];

  const mostChanges = Math.max(0, ...usable.map((index) => changes.get(index)?.length ?? 0));
  // A log is written to at every step, and a save makes more changes than that.
  const saves = usable.filter((index) => 2 * (changes.get(index)?.length ?? 0) > mostChanges);
  const period = (saves[1] ?? Infinity) - (saves[0] ?? 0);
  const nearest = usable.toSorted((a, b) => Math.abs(a - step) - Math.abs(b - step));
  const cycle = nearest.slice(1, Math.min(Math.max(period, 2), MOST_STEPS));

  const save = saves[1] ?? saves[0];
  const calls = changes.get(save ?? Number.NaN)?.length ?? 0;
  const inSave = calls > 0 ? new Set(SHARES_OF_A_SAVE.map((share) => 1 + Math.round(share * (calls - 1)))) : [];
  const batches = trace.inside.updates.get(0)?.[1]?.batches.length ?? 1;
  const stepMs = (points[step + 1]?.at ?? 0) - points[step].at;
  const inWindow = Array.from({ length: Math.min(batches - 1, MOST_BATCHES) }, (_, turn) => turn + 1);
  const inStep = stepMs >= LEAST_STEP_MS ? SHARES_OF_A_STEP : [];
  const sorts: Cue[][] = [
    inWindow.map((call) => ({ step, during: "an accumulation window", call })),
    [...inSave].map((call) => ({ step: save ?? step, during: "a save", call })),
    cycle.map((each) => ({ step: each })),
    inStep.map((share) => ({ step, during: "a step", afterMs: share * stepMs })),
  ];
  // One of each sort before a second of any, since the list may be cut short.
  const inTurns = sorts.flatMap((cues) => [...cues.entries()]).sort(([a], [b]) => a - b);
  return [{ step }, ...inTurns.map(([, cue]) => cue)];
}

/** The step just after the first usual save, so that a save which follows is the signal's and no other. */
export function quietCueOf({ life, trace }: Recorded, first: number): Cue | undefined {
  const saves = savesOf(life, new Set()).filter(({ files }) => files.length > 0);
  const ends = saves.map(({ changes }) => changes.at(-1)?.reached ?? -1);
  const end = ends.find((each) => each >= first && each + 3 < pointsOf(trace).length);
  return end === undefined ? undefined : { step: end + 1 };
}

function furthestFromASave(saves: Set<number>, steps: number[]): number | undefined {
  const distanceOf = (step: number) => {
    const lastSave = [...saves].findLast((save) => save >= 0 && save < step);
    return step - (lastSave ?? step);
  };
  const between = steps.filter((step) => !saves.has(step)).map((step) => ({ step, distance: distanceOf(step) }));
  return between.sort((a, b) => b.distance - a.distance)[0]?.step;
}
