import { groupBy } from "../../base/group-by.ts";
import { attemptsOf, eventsOf, type History } from "../../history/events.ts";
import type { Point } from "../../history/reader/curve.ts";
import { type Dialect, learnDialect } from "../../history/reader/dialect.ts";
import { readingsOf } from "../../history/reader/readings.ts";
import { pointsOf, type Trace, traceOf } from "../../history/trace.ts";
import { savesOnlyFrom, surelySavedBy } from "../job/synced-saves.ts";
import type { Place, Problem } from "../problem.ts";
import { compareRepeated, type Repeated } from "./repeated-steps.ts";

/** What one history shows of one of its restarts. */
export interface RestartAlone {
  attempt: number;
  killedAfter?: Place;
  pickUp?: Place;
  /** The save that it was held to. */
  savedBy?: Place;
  repeated?: Repeated;
  problem?: Problem;
  lacks?: "steps before" | "steps after" | "a save" | "a counter that goes on";
}

/** Judges each restart of a job that has no undisturbed run to be compared with. */
export function judgeAlone(history: History): RestartAlone[] {
  const readings = readingsOf(history);
  const [longest = []] = [...groupBy(readings, ({ attempt }) => attempt).values()].sort((a, b) => b.length - a.length);
  const dialect = learnDialect(longest, Infinity);
  const attempts = Array.from({ length: attemptsOf(history) }, (_, index) =>
    traceOf(history, dialect, index + 1, readings),
  );
  // A job that a fault ended, with no retry left, did not fail through its restart.
  const wasStruck = eventsOf(history, "fault-fired").some(({ attempt }) => attempt === attempts.length);
  const hasFailed = eventsOf(history, "run-ended")[0]?.status === "Failed" && !wasStruck;
  return attempts.slice(1).map((run, index) => {
    const attempt = index + 2;
    const restart = judgeRestart({ history, dialect, earlier: attempts.slice(0, index + 1), run });
    if (restart.problem || !hasFailed || attempt < attempts.length) return { ...restart, attempt };
    const { code, exception, tail } = run;
    const problem = { kind: "restart-failed", code: code || 1, exception, lastLine: tail.at(-1) } as const;
    return { ...restart, attempt, lacks: undefined, problem };
  });
}

interface Scene {
  history: History;
  dialect: Dialect;
  earlier: Trace[];
  run: Trace;
}

function judgeRestart({ history, dialect, earlier, run }: Scene): Omit<RestartAlone, "attempt"> {
  const placeOf = ({ position }: Point): Place => ({ axis: dialect[0]?.axis ?? "step", position });
  const hasSteps = (trace: Trace) => pointsOf(trace).length > 0;
  const killed = earlier.findLast(hasSteps);
  const [first] = pointsOf(run);
  if (!killed) return { lacks: "steps before" };
  const before = pointsOf(killed);
  const last = before.at(-1) as Point;
  const killedAfter = placeOf(last);
  if (!first) return { killedAfter, lacks: "steps after" };

  const repeated = compareRepeated(run, killed, dialect);
  const beginning = pointsOf(earlier.find(hasSteps) as Trace)[0] as Point;
  const lostWork = (pickUp: Point, floor: Point): Problem => ({
    kind: "lost-work",
    pickUp: placeOf(pickUp),
    startedOver: pickUp.position <= beginning.position,
    floor: { step: before.indexOf(floor), at: placeOf(floor), by: "finished-save" },
  });
  // A counter that begins anew is placed by its values.
  const beginsAnew = first.position === before[0]?.position;
  const isPlacedByValues = beginsAnew && (repeated.same.length > 0 || repeated.updates > 0);
  const pickUp = (isPlacedByValues && before[repeated.inspection.pickUp ?? -1]) || first;
  const seen = { killedAfter, pickUp: placeOf(pickUp) };

  if (pickUp.position <= beginning.position) {
    if (last === beginning || savesOnlyFrom(history, earlier.length + 1)) return { ...seen, lacks: "a save" };
    // An earlier restart that began with this count either started over, and is a finding itself, or counts anew.
    const hasCountedAnew = beginsAnew && killed !== earlier.find(hasSteps);
    const goesOn = hasCountedAnew || (!isPlacedByValues && isNearerTheEnd(first, before, repeated));
    return goesOn ? { ...seen, lacks: "a counter that goes on" } : { ...seen, problem: lostWork(pickUp, last) };
  }
  const saved = surelySavedBy(history, earlier.indexOf(killed) + 1, before);
  const floor = saved ?? (before[0] as Point);
  const problem =
    pickUp.position < floor.position
      ? lostWork(pickUp, floor)
      : (skipOf(killedAfter, first, [before, pointsOf(run)]) ?? repeated.problem);
  return { ...seen, savedBy: saved && placeOf(saved), repeated, problem };
}

/** A program that saves a step before it prints it loses that one line to a kill. */
function skipOf(killedAfter: Place, first: Point, attempts: Point[][]): Problem | undefined {
  const gaps = attempts.flatMap((points) =>
    points.slice(1).map(({ position }, index) => position - (points[index] as Point).position),
  );
  const stride = gaps.reduce((widest, gap) => Math.max(widest, gap), 0);
  const { axis, position } = killedAfter;
  const skips = stride > 0 && axis !== "epoch and step" && first.position > position + 2 * stride;
  return skips ? { kind: "wrong-steps", how: "skipped", at: { axis, position: position + stride } } : undefined;
}

/** Whether each value that was learned is much more like the killed attempt's last than its first. */
function isNearerTheEnd(first: Point, before: Point[], { expectation }: Repeated): boolean {
  const learned = [...expectation.traits].filter(([key, { isLearned }]) => isLearned && first.values.has(key));
  const gapTo = (point: Point | undefined, key: string) =>
    Math.abs((first.values.get(key)?.[0] ?? Number.NaN) - (point?.values.get(key)?.[0] ?? Number.NaN));
  return learned.length > 0 && learned.every(([key]) => 3 * gapTo(before.at(-1), key) < gapTo(before[0], key));
}
