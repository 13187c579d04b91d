import { groupBy } from "../../base/group-by.ts";
import type { Kill } from "../../judge/case.ts";
import { type CrashPoint, identified } from "../plan/crash-point.ts";
import type { Life } from "../plan/life.ts";
import { momentsOf, sorter } from "../plan/moments.ts";
import type { PlannedSoFar, Planner } from "../plan/plan.ts";
import { savesOf, tellsLate } from "../plan/saves.ts";
import { schedulerOf } from "../schedulers/schedulers.ts";
import { type Fault, type FaultInput, type SoundStart, untried } from "./fault.ts";
import { isNewTo, killsAfterResume, recordResumed } from "./later-life.ts";

import { recordSignals, type Signalled, savesAfter } from "./signalled-runs.ts";

const KILLS_AFTER_SIGNAL = 2;

export const signal: Fault = {
  async record(first) {
    const runs = await recordSignals(first);
    const plan: Planner = (planned) => [...planned.known, ...signalPointsOf(runs, planned)];
    const warned = runs.flatMap(({ life: { trace }, wasMissed }) => (trace ? { trace, wasMissed } : []));
    const recorded = { plan, warned };
    const isSavedOnSignal = ({ point: { moment } }: SoundStart) =>
      moment.is === "signalled" && moment.hasSaved && !moment.killed;
    const record = async (input: FaultInput): Promise<Fault> => {
      const origin = input.sound.find(isSavedOnSignal)?.point;
      if (!origin) return recorded;
      const life = await recordResumed(origin, input);
      return {
        ...recorded,
        plan: (planned) => withKillsAfterSignal(life, origin, { ...planned, known: plan(planned) }),
      };
    };
    if (runs.length > 0) return { ...recorded, record };
    const [{ graceSeconds }] = schedulerOf(first.options).noticesFor(first.recording.trace);
    return untried(graceSeconds === undefined ? "withheld" : "no handler");
  },
};

/** What each signalled run left, and one kill of each sort inside one save that a signal caused. */
export function signalPointsOf(runs: readonly Signalled[], planned: PlannedSoFar): CrashPoint[] {
  const missed = runs.find(({ wasMissed }) => wasMissed);
  if (missed?.again) return [missedPointOf(missed, missed.again)];
  const ends = runs.flatMap((run) => endsOf(run, planned));
  const isNew = (point: CrashPoint) => point.kill.floor || isNewTo(planned.known)(point);
  // A signal may fall where the program would have saved anyway.
  const inSave = runs.map((run) => killsInSave(run, planned).filter(isNew)).find(({ length }) => length > 0) ?? [];
  return [...ends.filter(isNew), ...inSave];
}

function missedPointOf({ delivery, signalledAt, isOtherRun }: Signalled, again: NonNullable<Signalled["again"]>) {
  const moment = { is: "signalled", ...delivery, hasSaved: false } as const;
  const kill = { reached: signalledAt, at: 0, isOtherRun };
  return identified({ ...again, circumstance: delivery.signal, moment, kill, signalledAt, sort: "missed warning" });
}

function endsOf(run: Signalled, planned: PlannedSoFar): CrashPoint[] {
  const { delivery, life, signalledAt, reached, mustSave } = run;
  const saves = savesAfter(run, planned.read);
  const moment = { is: "signalled", ...delivery, hasSaved: saves.length > 0 } as const;
  const shared = { circumstance: delivery.signal, signalledAt, origin: life.trace, sort: "signal" };
  const floor = mustSave ? ({ step: signalledAt, by: "signal" } as const) : undefined;
  const state = life.changes.at(-1)?.state ?? life.start;
  const end = identified({
    ...shared,
    moment,
    state,
    comeback: life.comeback,
    kill: { ...killAt(reached, run, planned), floor, savedBytes: saves.at(-1)?.bytes },
  });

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
