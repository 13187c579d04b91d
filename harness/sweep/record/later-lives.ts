// States that only a further run can show: those of a run that had resumed, and what SIGTERM leaves.
import { eventsOf } from "../../history/events.ts";
import { BARS, LINES } from "../../history/reader/reading.ts";
import { traceOf } from "../../history/trace.ts";
import { type Expectation, pointsOf } from "../../judge/expectation.ts";
import { pairingsOf } from "../../judge/inspect.ts";
import { EMPTY_STATE } from "../media/state.ts";
import type { CrashPoint } from "../plan/crash-point.ts";
import { type Life, placed, type Signalled } from "../plan/life.ts";
import { LiveCurves } from "../run/live-curves.ts";
import type { Rig } from "../run/rig.ts";
import { type Run, runOnce } from "../run/run-once.ts";
import { Watchdog } from "../run/watchdog.ts";
import type { Recording } from "./record.ts";
import { Recorder } from "./recorder.ts";
import { Terminator } from "./terminator.ts";

/** A finished save from which a restart went on soundly. */
export interface SoundStart {
  point: CrashPoint;
  pickUp: number;
}

const watchdogFor = ({ options }: Rig, { dialect, cold }: Recording) =>
  new Watchdog(dialect, options.metrics, cold.seconds);

/** A run's steps, under their index in the reference. */
function stepsOf({ history }: Run, { dialect }: Recording, expectation: Expectation) {
  const restart = { kill: { reached: -1, at: 0 }, runs: [] };
  return pairingsOf(traceOf(history, dialect), restart, expectation)[0]?.alignment.points ?? new Map();
}

export async function recordSecondLife(
  rig: Rig,
  recording: Recording,
  { point }: SoundStart,
  expectation: Expectation,
): Promise<Life> {
  const recorder = new Recorder(rig.medium.store, point.state, rig.starters.traces);
  const watchers = [recorder, watchdogFor(rig, recording)];
  const run = await runOnce(rig, { purpose: "second-life", state: point.state, manner: recording.manner, watchers });
  return {
    start: point.state,
    resumedAfter: point.kill.reached,
    changes: placed(recorder.changes, stepsOf(run, recording, expectation), point.kill.reached),
    metricFiles: eventsOf(run.history, "metric-row").map(({ file }) => file),
  };
}

/** The state that SIGTERM and its grace period leave, at the step that lies furthest from a save. */
export async function recordSignal(
  rig: Rig,
  recording: Recording,
  sound: SoundStart | undefined,
  expectation: Expectation,
): Promise<Signalled | undefined> {
  const { graceSeconds, requireLastSave, sagemaker, metrics } = rig.options;
  const { dialect, life, trace, manner } = recording;
  if (sagemaker && !requireLastSave) return undefined;
  // A new run of an unseeded program could not be compared with the reference. One that resumes from it can.
  const isSeeded = [...expectation.traits.values()].every((trait) => trait.isSeeded || !trait.isLearned);
  const from = isSeeded ? undefined : sound;
  const first = from?.pickUp ?? 0;
  const points = pointsOf(trace);
  const index = furthestFromASave(new Set(life.changes.map(({ reached }) => reached)), first, points.length);
  const moment = points[index];
  if (!moment) return undefined;

  const printed = recording.run.marks.findLast(({ at }) => at < moment.at)?.bytes ?? 0;
  const terminator = new Terminator(new LiveCurves(dialect, metrics), {
    afterSteps: index - first + 1,
    graceSeconds: sagemaker ? undefined : graceSeconds,
    // Holding a write costs about a millisecond. The margin is for a run that prints less than the recorded one.
    pausesFrom: from ? 0 : 0.9 * printed - 2 ** 16,
    isHeld: rig.starters.traces && [LINES, BARS].includes(dialect[0]?.source ?? ""),
  });
  const watchers = [terminator, watchdogFor(rig, recording)];
  const run = await runOnce(rig, { purpose: "signalled", state: from?.point.state ?? EMPTY_STATE, manner, watchers });
  if (!terminator.left || terminator.signalledAfter === undefined) return undefined;
  const signalledAt = Math.min(points.length, first + terminator.signalledAfter) - 1;
  return {
    state: terminator.left,
    signalledAt,
    reached: [...stepsOf(run, recording, expectation).keys()].at(-1) ?? signalledAt,
    isWithheld: sagemaker,
    mustSave: requireLastSave,
    isOtherRun: !isSeeded && !from,
  };
}

/** Not the first step or the last two, where a stop shows little. */
function furthestFromASave(saves: Set<number>, first: number, steps: number): number {
  let best = (first + steps) >> 1;
  let longest = -1;
  let lastSave: number | undefined;
  for (let index = 0; index < steps - 2; index++) {
    const distance = index - (lastSave ?? index);
    if (saves.has(index)) {
      lastSave = index;
    } else if (index > first && distance > longest) {
      best = index;
      longest = distance;
    }
  }
  return best;
}
