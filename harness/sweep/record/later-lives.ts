// The states of a run that had resumed.
import { eventsOf } from "../../history/events.ts";
import { traceOf } from "../../history/trace.ts";
import type { Expectation } from "../../judge/expectation.ts";
import { pairingsOf } from "../../judge/inspect.ts";
import type { CrashPoint } from "../plan/crash-point.ts";
import { type Life, placed } from "../plan/life.ts";
import type { Rig } from "../run/rig.ts";
import { type Run, runOnce } from "../run/run-once.ts";
import { Watchdog } from "../run/watchdog.ts";
import type { RecordedProgram } from "./record.ts";
import { Recorder } from "./recorder.ts";

/** A finished save from which a restart went on soundly. */
export interface SoundStart {
  point: CrashPoint;
  pickUp: number;
}

export const watchdogFor = ({ options }: Rig, { dialect, cold }: RecordedProgram) =>
  new Watchdog(dialect, options.metrics, cold.seconds);

/** A run's steps, under their index in the reference. */
export function stepsOf({ history }: Run, { dialect }: RecordedProgram, expectation: Expectation) {
  const restart = { kill: { reached: -1, at: 0 }, runs: [] };
  return pairingsOf(traceOf(history, dialect), restart, expectation)[0]?.alignment.points ?? new Map();
}

export async function recordSecondLife(
  rig: Rig,
  recording: RecordedProgram,
  { point }: SoundStart,
  expectation: Expectation,
): Promise<Life> {
  const recorder = new Recorder(rig.medium.store, point.state, rig.starters.traces);
  const watchers = [recorder, watchdogFor(rig, recording)];
  const run = await runOnce(rig, { purpose: "second-life", state: point.state, launch: recording.launch, watchers });
  return {
    start: point.state,
    resumedAfter: point.kill.reached,
    changes: placed(recorder.changes, stepsOf(run, recording, expectation), point.kill.reached),
    metricFiles: eventsOf(run.history, "metric-row").map(({ file }) => file),
  };
}
