// The runs that are told that their end is near.
import { eachSettled } from "../../base/concurrency.ts";
import { pointsOf } from "../../history/trace.ts";
import { joined } from "../../judge/job/attempts.ts";
import type { CrashPoint, Delivery } from "../plan/crash-point.ts";
import { type Life, placed } from "../plan/life.ts";
import { type FilesRead, type Save, savesOf } from "../plan/saves.ts";
import type { RecordedProgram } from "../record/record.ts";
import { schedulerOf } from "../schedulers/schedulers.ts";
import { cuesOf, quietCueOf } from "../strikes/cues.ts";
import { judgedPartOf } from "../strikes/judged-part.ts";
import type { Cue, Termination } from "../strikes/strike.ts";
import { Terminator } from "../strikes/terminator.ts";
import { undefinedIfOutOfTime } from "../time-limit.ts";
import type { FaultInput } from "./fault.ts";
import { type Beginning, beginningOf, comebackAfter, once, readingOf, runFrom, stepsOf } from "./later-life.ts";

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
  /** Set if the program could not have saved on this notice: how to see that again. It `wasMissed` if the program wanted to. */
  readonly again?: Pick<CrashPoint, "state" | "strike" | "firstRun">;
  readonly wasMissed?: boolean;
}

/** Each run of a program that does not stop on the signal takes the whole grace period. */
const MOST_RUNS_TO_A_KILL = 4;

/** Gives the notice once, and if the program saves on it, at every other distinct moment too. */
export async function recordSignals(input: FaultInput): Promise<Signalled[]> {
  const { options, recording, jobs } = input;
  const [notice, ...otherNotices] = schedulerOf(options).noticesFor(recording.trace);
  const isWithheld = notice.graceSeconds === undefined;
  // To a program with no handler, the signal is a kill like any other. Under a scheduler, the first process is not the program.
  if (!options.requireLastSave && !notice.by && (isWithheld || !recording.handlesSignal)) return [];
  const beginning = beginningOf(input);
  const give = (cue: Cue, way?: Termination["way"], which = notice) =>
    once(input, `signalled ${JSON.stringify([cue, way, which.by, beginning.stateId])}`, () =>
      recordSignal(input, { cue, way, notice: which }, beginning, options.requireLastSave && which === notice),
    );
  const giveAtEach = (cues: Cue[]) => eachSettled(cues, jobs, (cue) => give(cue).catch(undefinedIfOutOfTime));
  const toTry = (cues: Cue[], { wasKilled }: Signalled) => (wasKilled ? cues.slice(0, MOST_RUNS_TO_A_KILL) : cues);

  const [firstCue, ...others] = cuesOf(recording, beginning.firstStep);
  if (!firstCue) return [];
  if (!notice.by) {
    const first = await give(firstCue);
    if (!first || isWithheld || savesAfter(first, new Set()).length === 0) return first ? [first] : [];
    return [first, ...(await giveAtEach(toTry(others, first)))].filter((each) => each !== undefined);
  }

  const quietCue = quietCueOf(recording, beginning.firstStep) ?? firstCue;
  const first = await give(quietCue, "during a long save");
  if (!first) return [];
  const { missed, program } = first.life.trace?.warned ?? {};
  if (missed === "job ended" || !savesOnSignal(first, recording)) {
    // The warning was missed only if the program would have saved on it.
    const direct = missed && (await give(quietCue, "straight to the program"));
    if (direct && savesOnSignal(direct, recording)) return [{ ...first, wasMissed: true }];
    return program || options.requireLastSave ? [first] : [];
  }
  const further = await giveAtEach(toTry([firstCue, ...others], first));
  for (const other of otherNotices.filter(({ signal }) => program?.handles.includes(signal)))
    further.push(await give(quietCue, "during a long save", other).catch(undefinedIfOutOfTime));
  return [first, ...further].filter((each) => each !== undefined);
}

async function recordSignal(
  input: FaultInput,
  how: Pick<Termination, "cue" | "way" | "notice">,
  { state, firstStep, isOtherRun }: Beginning,
  mustSave: boolean,
): Promise<Signalled | undefined> {
  const { cue, way, notice } = how;
  const { trace: reference, run: recorded } = input.recording;
  const points = pointsOf(reference);
  const printed = recorded.marks.findLast(({ at }) => at < (points[cue.step]?.at ?? 0))?.bytes ?? 0;
  // Holding a write costs about a millisecond. The margin is for a run that prints less than the recorded one.
  const pausesFrom = state.size > 0 ? 0 : 0.9 * printed - 2 ** 16;
  const termination = { ...how, afterSteps: cue.step - firstStep + 1, pausesFrom };
  // A fork has the command line of the interpreter that it came from, and a finding must name its own.
  const order = { state, purpose: "signalled", isSignalled: true, isCold: way !== undefined };
  const { trace, history, watcher } = await runFrom(order, () => new Terminator(termination, readingOf(input)), input);
  const [steps, { metricFiles }] = [stepsOf(trace, input, firstStep), trace.inside];
  const { sent, wasKilled } = watcher;
  // An exception that the handler raised inside the probe never reached the program.
  if (!sent || trace.inside.probeFailure) return undefined;

  const signalledAt = Math.min(points.length, firstStep + sent.afterSteps) - 1;
  const changes = placed(sent.recorder.changes, steps, signalledAt);
  const ended = { trace: joined([{ ...trace, wasKilled: true }]), comeback: comebackAfter(trace, input) };
  const life = { start: sent.state, changes, metricFiles, ...ended };
  const reached = [...steps.keys()].at(-1) ?? signalledAt;
  const delivery = {
    signal: notice.signal,
    by: notice.by,
    isWithheld: notice.graceSeconds === undefined,
    during: cue.during,
  };
  const again = trace.warned?.missed && {
    state,
    strike: { is: "a warning", ...termination } as const,
    firstRun: judgedPartOf(history, input.recording.dialect),
  };
  return { delivery, life, signalledAt, reached, mustSave, isOtherRun, wasKilled, again };
}

/** It saved and then stopped, or saved more often than an undisturbed run does over those steps. */
function savesOnSignal(run: Signalled, { life, steps }: RecordedProgram): boolean {
  const { length: own } = savesAfter(run, new Set());
  const usual = savesOf(life, new Set()).filter(({ files, changes }) => {
    const end = changes.at(-1)?.reached ?? -1;
    return files.length > 0 && end >= run.signalledAt && (changes[0]?.reached ?? 0) <= run.reached;
  });
  const hasStopped = !run.wasKilled && run.reached < steps.positions.length - 1;
  return own > (hasStopped ? 0 : usual.length);
}

export const savesAfter = ({ life }: Signalled, read: FilesRead): Save[] =>
  savesOf(life, read).filter(({ files }) => files.length > 0);
