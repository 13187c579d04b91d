// What the faults share that record a further run of the program.
import { traceOf } from "../../history/trace.ts";
import type { Kill } from "../../judge/case.ts";
import { pairingsOf } from "../../judge/series/align.ts";
import type { State } from "../media/state.ts";
import type { Steps } from "../plan/cadence.ts";
import type { CrashPoint } from "../plan/crash-point.ts";
import { type Life, placed } from "../plan/life.ts";
import type { Save, Step } from "../plan/saves.ts";
import { Recorder } from "../record/recorder.ts";
import { watchdog } from "../run/watchdog.ts";
import type { Watcher } from "../run/watcher.ts";
import type { FaultInput } from "./fault.ts";

/** Its `steps` are under their index in the reference. */
export async function runFrom<W extends Watcher>(state: State, purpose: string, watch: () => W, input: FaultInput) {
  const { dialect, launch, coldSeconds } = input.recording;
  const start = async (warm?: boolean, watcher = watch()) => {
    const watchers = [watcher, watchdog(dialect, input.options, coldSeconds)];
    return { watcher, ...(await input.run({ purpose, state, launch: { ...launch, warm }, watchers })) };
  };
  const first = await start(launch.warm);
  // A fork that makes its memory unreadable hides its writes. A process that began inside the run's namespace cannot.
  const { history, watcher } = launch.warm && first.end.wasDenied ? await start(false) : first;
  const trace = traceOf(history, dialect);
  const [pairing] = pairingsOf(trace, input.expectation);
  return { watcher, trace, metricFiles: trace.inside.metricFiles, steps: pairing?.alignment.points ?? new Map() };
}

export async function recordResumed({ state, kill }: CrashPoint, input: FaultInput): Promise<Life> {
  const { steps, watcher, ...seen } = await runFrom(state, "second-life", () => new Recorder(state), input);
  return { start: state, changes: placed(watcher.changes, steps, kill.reached), ...seen };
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
