// The crash points that a warning signal leads to.
import { groupBy } from "../../base/group-by.ts";
import type { Kill } from "../../judge/case.ts";
import type { Steps } from "./cadence.ts";
import { type CrashPoint, identified, isSignal } from "./crash-point.ts";
import type { Life, Signalled } from "./life.ts";
import { momentsOf, sorter } from "./moments.ts";
import { type FilesRead, type Save, type Step, savesOf, tellsLate } from "./saves.ts";

export interface PlannedSoFar {
  known: readonly CrashPoint[];
  /** Those of the first life. */
  saves: Save[];
  steps: Steps;
  read: FilesRead;
}

const KILLS_AFTER_SIGNAL = 2;

export const savesAfter = ({ life }: Signalled, read: FilesRead): Save[] =>
  savesOf(life, read).filter(({ files }) => files.length > 0);

/** What each signalled run left, and one kill of each sort inside one save that a signal caused. */
export function signalPointsOf(runs: readonly Signalled[], planned: PlannedSoFar): CrashPoint[] {
  const ends = runs.flatMap((run) => endsOf(run, planned));
  const knownStates = new Set(planned.known.map(({ stateId }) => stateId));
  const isNew = ({ stateId, kill }: CrashPoint) => kill.floor || !knownStates.has(stateId);
  // A signal may fall where the program would have saved anyway.
  const inSave = runs.map((run) => killsInSave(run, planned).filter(isNew)).find(({ length }) => length > 0) ?? [];
  return [...ends.filter(isNew), ...inSave];
}

function endsOf(run: Signalled, planned: PlannedSoFar): CrashPoint[] {
  const { delivery, life, signalledAt, reached, mustSave } = run;
  const saves = savesAfter(run, planned.read);
  const moment = { is: "signalled", ...delivery, hasSaved: saves.length > 0 } as const;
  const shared = { circumstance: delivery.signal, signalledAt, sort: "signal" };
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
  const { delivery, signalledAt } = run;
  const sortOf = sorter([...planned.saves, save]);
  const bySort = groupBy(momentsOf(save).slice(0, -1), ({ moment }) => sortOf(moment));
  return [...bySort.values()].flatMap((alike) =>
    alike.slice(0, 1).map(({ moment, state, change }) =>
      identified({
        circumstance: delivery.signal,
        moment: { is: "signalled", ...delivery, hasSaved: true, killed: moment },
        state,
        signalledAt,
        sort: "in the signal's save",
        kill: killAt(change.reached, run, planned),
      }),
    ),
  );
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
export function killsAfterSignal(life: Life, planned: PlannedSoFar): CrashPoint[] {
  const { known, steps, read } = planned;
  const { start, resumedAfter = -1 } = life;
  const origin = known.find(({ state, circumstance }) => state === start && isSignal(circumstance));
  if (!origin) return [];
  const knownStates = new Set(known.map(({ stateId }) => stateId));
  const points = savesOf(life, read).flatMap(({ changes, files }) => {
    const { state, action, reached } = changes.at(-1) as Step;
    if (reached <= resumedAfter || reached >= steps.positions.length - 1 || files.length === 0) return [];
    const previous = finishedBy(reached, planned);
    // It must hold as much as the first life had saved by then, if it is a save of that kind.
    const isAlike = known[previous ?? -1]?.kill.save?.files.every((file) => files.includes(file));
    const kill: Kill = {
      reached,
      at: steps.times[reached] ?? 0,
      previous: isAlike ? previous : undefined,
      mayBeOver: steps.arePrinted ? undefined : true,
      isOtherRun: origin.kill.isOtherRun,
    };
    const { circumstance } = origin;
    return identified({
      circumstance,
      moment: { is: "after", ...action },
      state,
      kill,
      resumedAfter,
      sort: "after the signal",
    });
  });
  return points.slice(0, KILLS_AFTER_SIGNAL).filter(({ stateId }) => !knownStates.has(stateId));
}
