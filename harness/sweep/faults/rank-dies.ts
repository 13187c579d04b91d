import { eachSettled } from "../../base/concurrency.ts";
import { joined } from "../../judge/job/attempts.ts";
import { type CrashPoint, identified } from "../plan/crash-point.ts";
import type { PlannedSoFar } from "../plan/plan.ts";
import { judgedPartOf } from "../strikes/judged-part.ts";
import { RankKiller } from "../strikes/rank-killer.ts";
import type { SaveCall } from "../strikes/save-calls.ts";
import type { RankDeath } from "../strikes/strike.ts";
import { type Fault, type FaultInput, untried } from "./fault.ts";
import { type Beginning, beginningOf, once, readingOf, runFrom } from "./later-life.ts";
import { callsOf, pointsAround, savesToStrike, spanOf } from "./struck-saves.ts";

const SHARES_OF_A_SAVE = [0, 0.5, 1];

/** One rank is killed. The others must end, and leave nothing that passes for a good save. */
export const rankDies: Fault = {
  async record(input) {
    if (!input.isTraced) return untried("no tracing");
    const beginning = beginningOf(input);
    const [save] = savesToStrike(input, beginning);
    if (!save) return untried("no save");
    // A rank may begin its save before another has printed the step.
    const { calls, ranks, afterSteps } = await callsOf(save, input, beginning, 1);
    if (ranks < 2) return untried("one process");
    const kill = (death: RankDeath) =>
      once(input, `rank dies ${JSON.stringify([death, beginning.stateId])}`, () => killRank(death, input, beginning));
    const [first, ...others] = deathsOf(calls, ranks, afterSteps) as [RankDeath, ...RankDeath[]];
    const runs = [await kill(first)];
    // Ranks that wait for ever do so after every death, and each run would take the whole patience.
    const later = runs[0]?.sequel === "went on waiting" ? [] : others;
    runs.push(...(await eachSettled(later, input.jobs, kill)));
    const killed = runs.filter((run) => run !== undefined);
    if (killed.length === 0) return untried("one process");
    const { begun } = spanOf(save);
    return { plan: (planned) => [...planned.known, ...killed.flatMap((run) => pointsOf(run, begun, planned))] };
  },
};

/** The last rank and the first, since the first often does more: each in a step, and at a few of its own calls in the save. */
function deathsOf(calls: SaveCall[], ranks: number, afterSteps: number): RankDeath[] {
  return [ranks - 1, 0].flatMap((rank) => {
    const { length: own } = calls.filter((call) => call.rank === rank);
    const inSave = own > 0 ? new Set(SHARES_OF_A_SAVE.map((share) => 1 + Math.round(share * (own - 1)))) : [];
    return [{ rank, afterSteps }, ...[...inSave].map((call) => ({ rank, afterSteps, call }))];
  });
}

async function killRank(death: RankDeath, input: FaultInput, { state, firstStep, isOtherRun }: Beginning) {
  const order = { state, purpose: "rank-dies", isSignalled: true };
  const { trace, history, watcher } = await runFrom(order, () => new RankKiller(death, readingOf(input)), input);
  const { killed, left, wereStartedAnew } = watcher;
  if (!killed || !left) return undefined;
  const sequel = wereStartedAnew ? "started anew" : trace.cutOff ? "went on waiting" : undefined;
  return {
    death,
    left,
    isOtherRun,
    sequel,
    at: killed.at,
    reached: firstStep + killed.afterSteps - 1,
    origin: joined([{ ...trace, wasKilled: true }]),
    again: { state, firstRun: judgedPartOf(history, input.recording.dialect) },
  } as const;
}

/** What the ranks left, and the run itself if there is more to judge in it. */
function pointsOf(
  run: NonNullable<Awaited<ReturnType<typeof killRank>>>,
  begun: number,
  planned: PlannedSoFar,
): CrashPoint[] {
  const { death, left, reached, origin, isOtherRun, sequel, at, again } = run;
  const between = pointsAround(Math.min(begun, reached), planned.known);
  const moment = { is: "rank killed", rank: death.rank, at } as const;
  // Ranks that do not wait for each other may train on to the end.
  const kill = { reached, at: planned.steps.times[reached] ?? 0, previous: between[0], isOtherRun, mayBeOver: true };
  const shared = { circumstance: "a rank's death", sort: `rank dies ${at ? "in a save" : "in a step"}` } as const;
  const points = [
    identified({ ...shared, moment, state: left, kill, origin, between: pointsAround(begun, planned.known) }),
  ];
  if (!sequel) return points;
  const own = { ...kill, previous: sequel === "started anew" ? kill.previous : undefined, mayBeOver: undefined };
  const strike = { is: "a rank's death", ...death } as const;
  return [...points, identified({ ...shared, ...again, moment: { ...moment, sequel }, strike, kill: own })];
}
