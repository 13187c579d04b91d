import type { Point } from "../history/curve.ts";
import { inspectRestart, type Reference } from "../judge/restart.ts";
import { type CrashPoint, crashPointsOf, whenOf } from "./crash-points.ts";
import { type FirstRuns, outcomeOf } from "./first-runs.ts";
import type { Program } from "./program.ts";
import { Recorder } from "./recorder.ts";
import { Terminator } from "./watchers.ts";

const SECOND_KILLS = 4;

/** For an offset in a run's output, the index in the reference of the last step printed by then. Ask in order of offset. */
export function stepsByOffset(aligned: Iterable<[number, Point]>, before = -1): (offset: number) => number {
  const unprinted = [...aligned].sort(([, a], [, b]) => b.offset - a.offset);
  let last = before;
  return (offset) => {
    while ((unprinted.at(-1)?.[1].offset ?? Infinity) <= offset) last = Math.max(last, unprinted.pop()?.[0] ?? last);
    return last;
  };
}

/** Records a restart from a mid-run checkpoint, and returns the states that its own saves leave. */
export async function secondKills(
  from: CrashPoint,
  program: Program,
  first: FirstRuns,
  reference: Reference,
): Promise<CrashPoint[]> {
  const recorder = new Recorder(program.store, from.snapshot, program.isTraced);
  const ran = await program.run(from.snapshot, first.start, [recorder, first.watchdog()]);
  const { aligned } = inspectRestart(outcomeOf(ran, first.dialect), reference, false);
  const life = { start: from, changes: recorder.changes, stepAt: stepsByOffset(aligned, from.after) };
  return crashPointsOf(life, reference, program.store)
    .filter(({ circumstance, after }) => circumstance === "any kill" && after > from.after)
    .slice(0, SECOND_KILLS)
    .map((point) =>
      Object.assign(point, {
        circumstance: "a second kill",
        description: `${point.description}, in a run that had resumed${whenOf(from.after, reference).replace(/[()]/g, "")}`,
      }),
    );
}

/** The state that SIGTERM and its grace period leave, at the step that lies furthest from a save. */
export async function afterSigterm(
  settled: CrashPoint[],
  program: Program,
  first: FirstRuns,
  reference: Reference,
): Promise<CrashPoint[]> {
  const { graceSeconds, requireLastSave, sagemaker } = program.options;
  const index = furthestFromASave(new Set(settled.map(({ after }) => after)), reference.points.length);
  const moment = reference.points[index];
  if (!moment || (sagemaker && !requireLastSave)) return [];

  const terminator = new Terminator(
    program.store,
    first.dialect,
    moment,
    sagemaker ? undefined : graceSeconds,
    program.isTraced,
  );
  const ran = await program.run(new Map(), first.start, [terminator, first.watchdog()]);
  const after = reference.points.findIndex((point) => point.position === terminator.signalledAt);
  if (!terminator.left || after < 0) return [];
  const reached = outcomeOf(ran, first.dialect).points.length;
  const previous = settled.findLast((point) => point.after < after);
  const point: CrashPoint = {
    description: `after SIGTERM${sagemaker ? ", which the toolkit withholds," : ""} and its grace period${whenOf(after, reference)}`,
    circumstance: "SIGTERM",
    snapshot: terminator.left,
    isFinished: reached >= reference.points.length - 1,
    // A program that ignored the signal and finished may have tidied up.
    isCleanUp: reached >= reference.points.length,
    mustReach: requireLastSave ? after : undefined,
    saves: [],
    after,
    previous,
  };
  return [point];
}

/** Not the first step or the last two, where a stop shows little. */
function furthestFromASave(saves: Set<number>, steps: number): number {
  let [best, longest, lastSave]: [number, number, number?] = [steps >> 1, -1];
  for (let index = 0; index < steps - 2; index++) {
    if (saves.has(index)) lastSave = index;
    else if (index > 0 && index - (lastSave ?? index) > longest) [best, longest] = [index, index - (lastSave ?? index)];
  }
  return best;
}
