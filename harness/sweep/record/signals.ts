import { eachSettled } from "../../base/concurrency.ts";
import { eventsOf } from "../../history/events.ts";
import { BARS, LINES } from "../../history/reader/reading.ts";
import { pointsOf } from "../../history/trace.ts";
import type { Expectation } from "../../judge/expectation.ts";
import { EMPTY_STATE } from "../media/state.ts";
import { placed, type Signalled } from "../plan/life.ts";
import { savesAfter } from "../plan/signalled.ts";
import { LiveCurves } from "../run/live-curves.ts";
import type { Rig } from "../run/rig.ts";
import { runOnce } from "../run/run-once.ts";
import { type Cue, cuesOf } from "./cues.ts";
import { type SoundStart, stepsOf, watchdogFor } from "./later-lives.ts";
import type { RecordedProgram } from "./record.ts";
import { Terminator } from "./terminator.ts";

export interface Signalling {
  rig: Rig;
  recording: RecordedProgram;
  sound: SoundStart | undefined;
  expectation: Expectation;
  jobs: number;
  /** In epoch milliseconds. No further run is begun after it. */
  deadline: number;
}

/** Each run of a program that does not stop on the signal takes the whole grace period. */
const MOST_RUNS_TO_A_KILL = 4;

/** Sends the warning signal once, and if the program saves on it, at every other distinct moment too. */
export async function recordSignals(signalling: Signalling): Promise<Signalled[]> {
  const { rig, recording, sound, expectation, jobs, deadline } = signalling;
  const { requireLastSave, sagemaker } = rig.options;
  // To a program with no handler, the signal is a kill like any other.
  if (!requireLastSave && (sagemaker || !recording.handlesSignal)) return [];
  // A new run of an unseeded program could not be compared with the reference. One that resumes from it can.
  const isSeeded = [...expectation.traits.values()].every((trait) => trait.isSeeded || !trait.isLearned);
  const from = isSeeded ? undefined : sound;
  const signalAt = (cue: Cue) => recordSignal(signalling, cue, from, !isSeeded && !from);

  const [firstCue, ...others] = cuesOf(recording, from?.pickUp ?? 0);
  const first = firstCue && (await signalAt(firstCue));
  if (!first) return [];
  if (sagemaker || savesAfter(first.signalled, new Set()).length === 0) return [first.signalled];
  const cues = first.wasKilled ? others.slice(0, MOST_RUNS_TO_A_KILL) : others;
  const further = await eachSettled(cues, jobs, async (cue) => (Date.now() < deadline ? signalAt(cue) : undefined));
  return [first, ...further].flatMap((each) => each?.signalled ?? []);
}

async function recordSignal(
  { rig, recording, expectation }: Signalling,
  cue: Cue,
  from: SoundStart | undefined,
  isOtherRun: boolean,
): Promise<{ signalled: Signalled; wasKilled: boolean } | undefined> {
  const { graceSeconds, requireLastSave, sagemaker, metrics, signal } = rig.options;
  const { dialect, trace, launch } = recording;
  const first = from?.pickUp ?? 0;
  const points = pointsOf(trace);
  const printed = recording.run.marks.findLast(({ at }) => at < (points[cue.step]?.at ?? 0))?.bytes ?? 0;
  const terminator = new Terminator(new LiveCurves(dialect, metrics), rig.medium.store, {
    signal,
    cue,
    afterSteps: cue.step - first + 1,
    graceSeconds: sagemaker ? undefined : graceSeconds,
    // Holding a write costs about a millisecond. The margin is for a run that prints less than the recorded one.
    pausesFrom: from ? 0 : 0.9 * printed - 2 ** 16,
    isTraced: rig.starters.traces,
    printsSteps: [LINES, BARS].includes(dialect[0]?.source ?? ""),
  });
  const watchers = [terminator, watchdogFor(rig, recording)];
  const run = await runOnce(rig, { purpose: "signalled", state: from?.point.state ?? EMPTY_STATE, launch, watchers });
  // An exception that the handler raised inside the probe never reached the program.
  const wasSwallowed = eventsOf(run.history, "probe").some(({ failure }) => failure);
  const { sent } = terminator;
  if (!sent || wasSwallowed) return undefined;

  const signalledAt = Math.min(points.length, first + sent.afterSteps) - 1;
  const steps = stepsOf(run, recording, expectation);
  const signalled: Signalled = {
    delivery: { signal, isWithheld: sagemaker, during: cue.during },
    life: {
      start: sent.state,
      changes: placed(sent.recorder.changes, steps, signalledAt),
      metricFiles: eventsOf(run.history, "metric-row").map(({ file }) => file),
    },
    signalledAt,
    reached: [...steps.keys()].at(-1) ?? signalledAt,
    mustSave: requireLastSave,
    isOtherRun,
  };
  return { signalled, wasKilled: terminator.wasKilled };
}
