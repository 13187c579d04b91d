// What the faults share that record a further run of the program.
import type { Point } from "../../history/reader/curve.ts";
import { type Trace, traceOf } from "../../history/trace.ts";
import type { Kill } from "../../judge/case.ts";
import { pairingsOf } from "../../judge/series/align.ts";
import { EMPTY_STATE } from "../media/state.ts";
import type { Steps } from "../plan/cadence.ts";
import type { CrashPoint } from "../plan/crash-point.ts";
import { type Life, placed } from "../plan/life.ts";
import type { Save, Step } from "../plan/saves.ts";
import { Recorder } from "../record/recorder.ts";
import type { Restarter } from "../restart/restarter.ts";
import type { RunOrder } from "../run/order.ts";
import { watchdog } from "../run/watchdog.ts";
import type { Watcher } from "../run/watcher.ts";
import { schedulerOf } from "../schedulers/schedulers.ts";
import type { Reading } from "../strikes/following.ts";
import type { FaultInput, LaterLives } from "./fault.ts";

export async function runFrom<W extends Watcher>(
  given: Omit<RunOrder, "launch"> & { isCold?: boolean },
  watch: () => W,
  input: FaultInput,
) {
  const { isCold, ...order } = given;
  const { dialect, launch, coldSeconds } = input.recording;
  const start = async (warm?: boolean, watcher = watch()) => {
    const watchers = [watcher, watchdog(dialect, input.options, coldSeconds)];
    return { watcher, ...(await input.run({ ...order, launch: { ...launch, warm }, watchers })) };
  };
  const first = await start(launch.warm && !isCold);
  // A fork that makes its memory unreadable hides its writes. A process that began inside the run's namespace cannot.
  const { history, watcher } = launch.warm && first.end.wasDenied ? await start(false) : first;
  return { watcher, history, trace: traceOf(history, dialect) };
}

/** Where the runs begin that a fault strikes. A new run of an unseeded program could not be compared with the reference. One that resumes from it can. */
export function beginningOf({ expectation, sound }: FaultInput) {
  const isSeeded = [...expectation.traits.values()].every((trait) => trait.isSeeded || !trait.isLearned);
  const from = isSeeded ? undefined : sound.find(({ point }) => point.circumstance === "any kill");
  const { state = EMPTY_STATE, stateId = "" } = from?.point ?? {};
  return { state, stateId, firstStep: from?.pickUp ?? 0, isOtherRun: !isSeeded && !from };
}

export type Beginning = ReturnType<typeof beginningOf>;

export const readingOf = ({ recording, options }: FaultInput): Reading => ({
  dialect: recording.dialect,
  metrics: options.metrics,
});

/** How the job comes back after this run. */
export const comebackAfter = (run: Trace, { options }: FaultInput) => schedulerOf(options).comebackAfter?.(run);

/** A run's steps, under their index in the reference. */
export const stepsOf = (trace: Trace, { expectation }: FaultInput, firstStep?: number): Map<number, Point> =>
  pairingsOf(trace, expectation, firstStep === 0)[0]?.alignment.points ?? new Map();

/** Makes the run only if it was not made before, here or on the machine that recorded. */
export async function once<Seen>({ lives }: FaultInput, key: string, make: () => Promise<Seen>): Promise<Seen> {
  if (!lives.has(key)) lives.set(key, await make());
  return lives.get(key) as Seen;
}

const resumedFrom = ({ stateId }: CrashPoint) => `resumed from ${stateId}`;

/** A restart that is recorded is the second life too. */
export async function restartAndRecord(point: CrashPoint, restarter: Restarter, lives: LaterLives): Promise<Trace> {
  const recorder = new Recorder(point.state);
  const trace = await restarter.restart(point, "usual", { recorder });
  // Without a footprint, not all of its calls were seen.
  if (trace.footprint) lives.set(resumedFrom(point), { trace, changes: recorder.changes });
  return trace;
}

export async function recordResumed(origin: CrashPoint, input: FaultInput): Promise<Life> {
  const { state, comeback, kill } = origin;
  const { trace, changes } = await once(input, resumedFrom(origin), async () => {
    const { trace, watcher } = await runFrom(
      { state, comeback, purpose: "second-life" },
      () => new Recorder(state),
      input,
    );
    return { trace, changes: watcher.changes };
  });
  const { metricFiles } = trace.inside;
  return {
    start: state,
    changes: placed(changes, stepsOf(trace, input), kill.reached),
    trace,
    metricFiles,
    comeback: comebackAfter(trace, input),
  };
}

/** What a kill leaves after each new save of a run that had resumed from this point. */
export function killsAfterResume({ trace, comeback }: Life, saves: Save[], origin: CrashPoint, steps: Steps) {
  const resumedAfter = origin.kill.reached;
  return saves.flatMap((save) => {
    const { state, action, reached } = save.changes.at(-1) as Step;
    const kill: Kill = { reached, at: steps.times[reached] ?? 0, mayBeOver: steps.arePrinted ? undefined : true };
    const point = { moment: { is: "after", ...action } as const, state, comeback, kill, resumedAfter, origin: trace };
    return reached > resumedAfter && save.files.length > 0 ? { save, point } : [];
  });
}

export const isNewTo = (known: readonly CrashPoint[]) => (point: CrashPoint) =>
  known.every(({ stateId }) => stateId !== point.stateId);
