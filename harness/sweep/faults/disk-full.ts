import { eachSettled } from "../../base/concurrency.ts";
import { groupBy } from "../../base/group-by.ts";
import { joined } from "../../judge/job/attempts.ts";
import { isObject } from "../media/state.ts";
import { type CrashPoint, identified } from "../plan/crash-point.ts";
import { placed } from "../plan/life.ts";
import type { PlannedSoFar } from "../plan/plan.ts";
import { savesOf } from "../plan/saves.ts";
import { DiskFiller, type Filling } from "../strikes/disk-filler.ts";
import type { SaveCall } from "../strikes/save-calls.ts";
import { type Fault, type FaultInput, untried } from "./fault.ts";
import { type Beginning, beginningOf, once, readingOf, runFrom, stepsOf } from "./later-life.ts";
import { callsOf, pointsAround, savesToStrike, sortOfCall, spanOf } from "./struck-saves.ts";

/** Of each save. Past this, as where every file has a random name, they are spread over it. */
const MOST_MOMENTS = 48;
/** As many of the program's later changes are kept, to say what it did with a save that had failed. */
const MOST_ACTIONS = 64;

/** Writes fail from some moment of a save on. The program lives on, and does with its files what it will. */
export const diskFull: Fault = {
  async record(input) {
    if (!input.isTraced) return untried("no tracing");
    const beginning = beginningOf(input);
    const lastStep = input.recording.steps.positions.length - beginning.firstStep;
    const fillings: (Filling & { begun: number })[] = [];
    for (const save of savesToStrike(input, beginning)) {
      if (save.files.every(isObject)) continue;
      const { calls, afterSteps } = await callsOf(save, input, beginning);
      fillings.push(
        ...distinctMoments(calls).map((call) => ({ call, afterSteps, lastStep, begun: spanOf(save).begun })),
      );
    }
    const runs = await eachSettled(fillings, input.jobs, (filling) =>
      once(input, `disk full ${JSON.stringify([filling, beginning.stateId])}`, () => fill(filling, input, beginning)),
    );
    const filled = runs.filter((run) => run !== undefined);
    if (filled.length === 0) return untried("no save");
    return { plan: (planned) => [...planned.known, ...filled.map((run) => pointOf(run, planned))] };
  },
};

/** The first and the last call of each sort, counted from 1 among those that need room. The last leaves a file nearly whole. */
function distinctMoments(calls: SaveCall[]): number[] {
  const needing = calls.filter(({ needsRoom }) => needsRoom);
  const bySort = groupBy(needing.keys(), (index) => sortOfCall(needing[index] as SaveCall));
  const all = [...new Set([...bySort.values()].flatMap((alike) => [alike[0] ?? 0, alike.at(-1) ?? 0]))].sort(
    (a, b) => a - b,
  );
  const stride = Math.ceil(all.length / MOST_MOMENTS);
  return all.filter((_, place) => place % stride === 0 || place === all.length - 1).map((index) => index + 1);
}

async function fill(
  { begun, ...filling }: Filling & { begun: number },
  input: FaultInput,
  { state, firstStep, isOtherRun }: Beginning,
) {
  const { trace, watcher } = await runFrom(
    { state, purpose: "disk-full" },
    () => new DiskFiller(filling, readingOf(input)),
    input,
  );
  if (!watcher.filled) return undefined;
  const { by, state: start, recorder } = watcher.filled;
  const steps = stepsOf(trace, input, firstStep);
  const life = { start, changes: placed(recorder.changes, steps, begun), metricFiles: trace.inside.metricFiles };
  const actions = savesOf(life, "all").flatMap(({ changes }) => changes.map(({ action }) => action));
  const moment = {
    is: "disk full",
    did: by.kind === "write" ? "writing" : "creating",
    path: by.path,
    afterwards: actions.slice(0, MOST_ACTIONS),
  } as const;
  const origin = joined([{ ...trace, wasKilled: true }]);
  return {
    moment,
    state: recorder.changes.at(-1)?.state ?? start,
    origin,
    begun,
    reached: [...steps.keys()].at(-1) ?? begun,
    isOtherRun,
  };
}

function pointOf(run: NonNullable<Awaited<ReturnType<typeof fill>>>, { known, steps }: PlannedSoFar): CrashPoint {
  const { begun, reached, isOtherRun, ...point } = run;
  const between = pointsAround(begun, known);
  const kill = { reached, at: steps.times[begun] ?? 0, previous: between[0], isOtherRun };
  const sort = `disk full ${sortOfCall({ kind: point.moment.did, path: point.moment.path })}`;
  return identified({ ...point, circumstance: "a full disk", kill, between, signalledAt: begun, sort });
}
