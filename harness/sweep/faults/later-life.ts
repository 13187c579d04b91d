// What the faults share that record a further run of the program.
import type { Point } from "../../history/reader/curve.ts";
import { type Trace, traceOf } from "../../history/trace.ts";
import type { Kill } from "../../judge/case.ts";
import { pairingsOf } from "../../judge/series/align.ts";
import type { Steps } from "../plan/cadence.ts";
import type { CrashPoint } from "../plan/crash-point.ts";
import { type Life, placed } from "../plan/life.ts";
import type { Save, Step } from "../plan/saves.ts";
import { Recorder } from "../record/recorder.ts";
import type { Restarter } from "../restart/restarter.ts";
import type { RunOrder } from "../run/order.ts";
import { watchdog } from "../run/watchdog.ts";
import type { Watcher } from "../run/watcher.ts";
import type { FaultInput, LaterLives } from "./fault.ts";

export async function runFrom<W extends Watcher>(order: Omit<RunOrder, "launch">, watch: () => W, input: FaultInput) {
  const { dialect, launch, coldSeconds } = input.recording;
  const start = async (warm?: boolean, watcher = watch()) => {
    const watchers = [watcher, watchdog(dialect, input.options, coldSeconds)];
    return { watcher, ...(await input.run({ ...order, launch: { ...launch, warm }, watchers })) };
  };
  const first = await start(launch.warm);
  // A fork that makes its memory unreadable hides its writes. A process that began inside the run's namespace cannot.
  const { history, watcher } = launch.warm && first.end.wasDenied ? await start(false) : first;
  return { watcher, trace: traceOf(history, dialect) };
}

/** A run's steps, under their index in the reference. */
export const stepsOf = (trace: Trace, { expectation }: FaultInput): Map<number, Point> =>
  pairingsOf(trace, expectation)[0]?.alignment.points ?? new Map();

/** Makes the run only if it was not made before, here or on the machine that recorded. */
export async function once<Seen>({ lives }: FaultInput, key: string, make: () => Promise<Seen>): Promise<Seen> {
  if (!lives.has(key)) lives.set(key, await make());
  return lives.get(key) as Seen;
}

const resumedFrom = ({ stateId }: CrashPoint) => `resumed from ${stateId}`;

/** A restart that is recorded is the second life too. */
export async function restartAndRecord(point: CrashPoint, restarter: Restarter, lives: LaterLives): Promise<Trace> {
  const recorder = new Recorder(point.state);
  const trace = await restarter.restart(point.state, "usual", { recorder });
  // Without a footprint, not all of its calls were seen.
  if (trace.footprint) lives.set(resumedFrom(point), { trace, changes: recorder.changes });
  return trace;
}

export async function recordResumed(origin: CrashPoint, input: FaultInput): Promise<Life> {
  const { state, kill } = origin;
  const { trace, changes } = await once(input, resumedFrom(origin), async () => {
    const { trace, watcher } = await runFrom({ state, purpose: "second-life" }, () => new Recorder(state), input);
    return { trace, changes: watcher.changes };
  });
  const { metricFiles } = trace.inside;
  return { start: state, changes: placed(changes, stepsOf(trace, input), kill.reached), trace, metricFiles };
}

/** What a kill leaves after each new save of a run that had resumed from this point. */
export function killsAfterResume({ trace }: Life, saves: Save[], origin: CrashPoint, steps: Steps) {
  const resumedAfter = origin.kill.reached;
  return saves.flatMap((save) => {
    const { state, action, reached } = save.changes.at(-1) as Step;
    const kill: Kill = { reached, at: steps.times[reached] ?? 0, mayBeOver: steps.arePrinted ? undefined : true };
    const point = { moment: { is: "after", ...action } as const, state, kill, resumedAfter, origin: trace };
    return reached > resumedAfter && save.files.length > 0 ? { save, point } : [];
  });
}

export const isNewTo = (known: readonly CrashPoint[]) => (point: CrashPoint) =>
  known.every(({ stateId }) => stateId !== point.stateId);
