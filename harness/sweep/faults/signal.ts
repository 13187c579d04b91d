// The warning signal: the runs that are sent it, and the crash points that those lead to.
import { eachSettled } from "../../base/concurrency.ts";
import { groupBy } from "../../base/group-by.ts";
import { pointsOf } from "../../history/trace.ts";
import type { Kill } from "../../judge/case.ts";
import { joined } from "../../judge/job/attempts.ts";
import { EMPTY_STATE } from "../media/state.ts";
import { type CrashPoint, type Delivery, identified } from "../plan/crash-point.ts";
import { type Life, placed } from "../plan/life.ts";
import { momentsOf, sorter } from "../plan/moments.ts";
import type { PlannedSoFar, Planner } from "../plan/plan.ts";
import { type FilesRead, type Save, savesOf, tellsLate } from "../plan/saves.ts";
import { type Cue, cuesOf } from "../record/cues.ts";
import { Terminator } from "../record/terminator.ts";
import { schedulerOf } from "../schedulers/schedulers.ts";
import { undefinedIfOutOfTime } from "../time-limit.ts";
import type { Fault, FaultInput, SoundStart } from "./fault.ts";
import { isNewTo, killsAfterResume, once, recordResumed, runFrom, stepsOf } from "./later-life.ts";

/** A run that was sent the warning signal. Steps are indexes into the reference. */
export interface Signalled {
  readonly delivery: Delivery;
  /** From the signal on. */
  readonly life: Life;
  readonly signalledAt: number;
  readonly reached: number;
  readonly mustSave: boolean;
  readonly isOtherRun: boolean;
  readonly wasKilled?: boolean;
}

/** Each run of a program that does not stop on the signal takes the whole grace period. */
const MOST_RUNS_TO_A_KILL = 4;
const KILLS_AFTER_SIGNAL = 2;

export const signal: Fault = {
  async record(first) {
    const runs = await recordSignals(first);
    const plan: Planner = (planned) => [...planned.known, ...signalPointsOf(runs, planned)];
    const isSavedOnSignal = ({ point: { moment } }: SoundStart) =>
      moment.is === "signalled" && moment.hasSaved && !moment.killed;
    const record = async (input: FaultInput): Promise<Fault> => {
      const origin = input.sound.find(isSavedOnSignal)?.point;
      if (!origin) return { plan };
      const life = await recordResumed(origin, input);
      return { plan: (planned) => withKillsAfterSignal(life, origin, { ...planned, known: plan(planned) }) };
    };
    return runs.length > 0 ? { plan, record } : {};
  },
};

/** Sends the signal once, and if the program saves on it, at every other distinct moment too. */
async function recordSignals(input: FaultInput): Promise<Signalled[]> {
  const { options, recording, expectation, jobs } = input;
  const { withholdsSignal: isWithheld = false } = schedulerOf(options);
  // To a program with no handler, the signal is a kill like any other.
  if (!options.requireLastSave && (isWithheld || !recording.handlesSignal)) return [];
  // A new run of an unseeded program could not be compared with the reference. One that resumes from it can.
  const isSeeded = [...expectation.traits.values()].every((trait) => trait.isSeeded || !trait.isLearned);
  const from = isSeeded ? undefined : input.sound.find(({ point }) => point.circumstance === "any kill");
  const signalAt = (cue: Cue) =>
    once(input, `signalled ${JSON.stringify([cue, from?.point.stateId])}`, () =>
      recordSignal(input, cue, !isSeeded && !from, from),
    );

  const [firstCue, ...others] = cuesOf(recording, from?.pickUp ?? 0);
  const first = firstCue && (await signalAt(firstCue));
  if (!first) return [];
  if (isWithheld || savesAfter(first, new Set()).length === 0) return [first];
  const cues = first.wasKilled ? others.slice(0, MOST_RUNS_TO_A_KILL) : others;
  const further = await eachSettled(cues, jobs, (cue) => signalAt(cue).catch(undefinedIfOutOfTime));
  return [first, ...further].filter((each) => each !== undefined);
}

async function recordSignal(input: FaultInput, cue: Cue, isOtherRun: boolean, from?: SoundStart) {
  const { withholdsSignal: isWithheld = false } = schedulerOf(input.options);
  const { requireLastSave: mustSave, metrics, signal } = input.options;
  const { dialect, trace: reference, run: recorded } = input.recording;
  const first = from?.pickUp ?? 0;
  const points = pointsOf(reference);
  const printed = recorded.marks.findLast(({ at }) => at < (points[cue.step]?.at ?? 0))?.bytes ?? 0;
  // Holding a write costs about a millisecond. The margin is for a run that prints less than the recorded one.
  const pausesFrom = from ? 0 : 0.9 * printed - 2 ** 16;
  const graceSeconds = isWithheld ? undefined : input.options.graceSeconds;
  const plan = { dialect, metrics, signal, cue, afterSteps: cue.step - first + 1, graceSeconds, pausesFrom };
  const state = from?.point.state ?? EMPTY_STATE;
  const order = { state, purpose: "signalled", isSignalled: true };
  const { trace, watcher } = await runFrom(order, () => new Terminator(plan), input);
  const [steps, { metricFiles }] = [stepsOf(trace, input), trace.inside];
  const { sent, wasKilled } = watcher;
  // An exception that the handler raised inside the probe never reached the program.
  if (!sent || trace.inside.probeFailure) return undefined;

  const signalledAt = Math.min(points.length, first + sent.afterSteps) - 1;
  const changes = placed(sent.recorder.changes, steps, signalledAt);
  const life = { start: sent.state, changes, metricFiles, trace: joined([{ ...trace, wasKilled: true }]) };
  const reached = [...steps.keys()].at(-1) ?? signalledAt;
  const delivery = { signal, isWithheld, during: cue.during };
  return { delivery, life, signalledAt, reached, mustSave, isOtherRun, wasKilled };
}

const savesAfter = ({ life }: Signalled, read: FilesRead): Save[] =>
  savesOf(life, read).filter(({ files }) => files.length > 0);

/** What each signalled run left, and one kill of each sort inside one save that a signal caused. */
export function signalPointsOf(runs: readonly Signalled[], planned: PlannedSoFar): CrashPoint[] {
  const ends = runs.flatMap((run) => endsOf(run, planned));
  const isNew = (point: CrashPoint) => point.kill.floor || isNewTo(planned.known)(point);
  // A signal may fall where the program would have saved anyway.
  const inSave = runs.map((run) => killsInSave(run, planned).filter(isNew)).find(({ length }) => length > 0) ?? [];
  return [...ends.filter(isNew), ...inSave];
}

function endsOf(run: Signalled, planned: PlannedSoFar): CrashPoint[] {
  const { delivery, life, signalledAt, reached, mustSave } = run;
  const saves = savesAfter(run, planned.read);
  const moment = { is: "signalled", ...delivery, hasSaved: saves.length > 0 } as const;
  const shared = { circumstance: delivery.signal, signalledAt, origin: life.trace, sort: "signal" };
  const floor = mustSave ? ({ step: signalledAt, by: "signal" } as const) : undefined;
  const state = life.changes.at(-1)?.state ?? life.start;
  const end = identified({ ...shared, moment, state, kill: { ...killAt(reached, run, planned), floor } });

  // A program that trains on after the signal covers that save with later ones.
  const covered = saves.length > 1 ? saves[0]?.changes.at(-1) : undefined;
  if (!covered) return [end];
  const killed = { is: "after", ...covered.action } as const;
  const kill = killAt(covered.reached, run, planned);
  return [end, identified({ ...shared, moment: { ...moment, killed }, state: covered.state, kill })];
}

function killsInSave(run: Signalled, planned: PlannedSoFar): CrashPoint[] {
  const [save] = savesAfter(run, planned.read);
  if (!save) return [];
  const { delivery, signalledAt, life } = run;
  const shared = { circumstance: delivery.signal, signalledAt, origin: life.trace, sort: "in the signal's save" };
  const sortOf = sorter([...planned.saves, save]);
  const bySort = groupBy(momentsOf(save).slice(0, -1), ({ moment }) => sortOf(moment));
  const firsts = [...bySort.values()].flatMap((alike) => alike.slice(0, 1));
  return firsts.map(({ moment: killed, state, change }) => {
    const moment = { is: "signalled", ...delivery, hasSaved: true, killed } as const;
    return identified({ ...shared, moment, state, kill: killAt(change.reached, run, planned) });
  });
}

function killAt(reached: number, { signalledAt, isOtherRun }: Signalled, planned: PlannedSoFar): Kill {
  const { steps } = planned;
  const lastStep = steps.positions.length - 1;
  return {
    reached,
    at: steps.times[reached] ?? 0,
    previous: finishedBy(signalledAt - 2, planned),
    mayBeOver: reached >= lastStep - 1 || !steps.arePrinted,
    // A program that ignored the signal and finished may have tidied up.
    isCleanUp: reached >= lastStep,
    isOtherRun,
  };
}

/** The index of the first life's last save by this step. A background save need not have finished as early in another run. */
function finishedBy(step: number, { known, saves, steps }: PlannedSoFar): number | undefined {
  const hasBackground = saves.some(({ changes }) => changes.some(({ background }) => background));
  if (!steps.arePrinted || hasBackground || tellsLate(saves)) return undefined;
  return known.findLastIndex(({ circumstance, kill }) => circumstance === "any kill" && kill.reached <= step);
}

/** Plain kills in a run that resumed from the signal's save. They show a pointer that only the handler moves. */
function withKillsAfterSignal(life: Life, origin: CrashPoint, planned: PlannedSoFar): CrashPoint[] {
  const { known, steps, read } = planned;
  const points = killsAfterResume(life, savesOf(life, read), origin, steps).flatMap(({ save, point }) => {
    if (point.kill.reached >= steps.positions.length - 1) return [];
    const previous = finishedBy(point.kill.reached, planned);
    // It must hold as much as the first life had saved by then, if it is a save of that kind.
    const isAlike = known[previous ?? -1]?.kill.save?.files.every((file) => save.files.includes(file));
    const kill = { ...point.kill, previous: isAlike ? previous : undefined, isOtherRun: origin.kill.isOtherRun };
    return identified({ ...point, circumstance: origin.circumstance, kill, sort: "after the signal" });
  });
  return [...known, ...points.slice(0, KILLS_AFTER_SIGNAL).filter(isNewTo(known))];
}
