import { eachSettled } from "../base/concurrency.ts";
import { maskDeep } from "../base/secrets.ts";
import { LINES } from "../history/reader/reading.ts";
import { pointsOf } from "../judge/expectation.ts";
import { shardOf } from "./options.ts";
import { killedAt, type Observer } from "./outcome.ts";
import { hasLinesForEachStep, type Steps } from "./plan/cadence.ts";
import type { CrashPoint } from "./plan/crash-point.ts";
import { distinct, inOrderOfWorth, SAVES_FIRST, shareOf, untriedSorts } from "./plan/order.ts";
import { type PlanInput, planOf } from "./plan/plan.ts";
import { recordSecondLife, recordSignal, type SoundStart } from "./record/later-lives.ts";
import type { Recorded, Recording } from "./record/record.ts";
import { measureNoise } from "./restart/noise.ts";
import { type Budget, isSpent, restartFrom } from "./restart/restart.ts";
import type { Restarter } from "./restart/restarter.ts";
import { filesReadIn, judgeTrials, type References, type Trials } from "./restart/trials.ts";
import type { Rig } from "./run/rig.ts";

export interface Exploration {
  rig: Rig;
  recording: Recording;
  references: References;
  restarter: Restarter;
  observer: Observer;
  startedAt: number;
  /** How many runs this machine can make at once. */
  localJobs: number;
}

export interface Explored {
  points: CrashPoint[];
  trials: Trials;
  areSavesExact: boolean;
  /** How many sorts of crash point the budget left out. */
  untried: number;
}

/** Whoever waits longer than this is told how to shorten the sweep, and what it has met so far. */
const LONG_SWEEP_SECONDS = 120;
/** A second kill and SIGTERM. */
const LATER_SORTS = 2;

export function stepsOf({ dialect, trace }: Recorded): Steps {
  const points = pointsOf(trace);
  return {
    axis: dialect[0]?.axis ?? "line",
    positions: points.map(({ position }) => position),
    times: points.map(({ at }) => at),
    arePrinted: dialect[0]?.source === LINES,
  };
}

/**
 * Plans and restarts by turns. The finished saves go first. What their restarts show decides which further runs are
 * recorded and which files matter, and so what else there is to try.
 */
export async function explore(exploration: Exploration): Promise<Explored> {
  const { rig, recording, references, restarter, startedAt } = exploration;
  const { maxPoints = Infinity, maxSeconds = Infinity, s3Lag } = rig.options;
  const shard = shardOf(rig.options);
  const jobsToSpend = restarter.left() - Math.min(3, restarter.left() / 3);
  const budget: Budget = {
    points: Math.floor(Math.min(maxPoints, jobsToSpend)),
    deadline: startedAt + maxSeconds * 1000,
  };
  const shareIn = (points: CrashPoint[]) => inOrderOfWorth(shareOf(distinct(points), shard));

  let input: PlanInput = { steps: stepsOf(recording), first: recording.life, read: new Set(), withLaggingSync: s3Lag };
  let points = planOf(input);
  let trials: Trials = new Map();
  const reporter = progressReporter(
    exploration,
    distinct(points).length,
    Math.min(shareIn(points).length, budget.points),
  );
  const restartAll = async (some: CrashPoint[]) => {
    const total = Math.min(shareIn(points).length, budget.points);
    trials = await restartFrom(some, trials, restarter, budget, (soFar, point) =>
      reporter(points, soFar, point, total),
    );
  };

  await restartAll(
    shareIn(points)
      .filter(({ sort }) => sort === "settled")
      .slice(0, SAVES_FIRST),
  );
  trials = await measureNoise(references, points, trials, restarter);
  const owesLaterLives = shard.index === 1 && input.steps.positions.length > 1 && points.length > 1;
  const hasLaterLives = owesLaterLives && !isSpent(budget, trials.size);
  if (hasLaterLives) input = { ...input, ...(await recordLaterLives(exploration, points, trials)) };

  for (let before = -1; trials.size > before; ) {
    before = trials.size;
    points = planOf({ ...input, read: filesReadIn(trials) });
    await restartAll(shareIn(points));
  }
  const untried = untriedSorts(shareIn(points), points, (stateId) => trials.has(stateId)).length;
  return {
    points,
    trials,
    areSavesExact: hasLinesForEachStep(input.steps) && input.steps.arePrinted,
    untried: untried + (owesLaterLives && !hasLaterLives ? LATER_SORTS : 0),
  };
}

async function recordLaterLives(
  exploration: Exploration,
  points: CrashPoint[],
  trials: Trials,
): Promise<Pick<PlanInput, "second" | "signalled">> {
  const { rig, recording, references, localJobs } = exploration;
  const { inspections, expectation } = judgeTrials(references, points, trials);
  const [sound] = inspections.flatMap((inspection, index): SoundStart[] => {
    const point = points[index] as CrashPoint;
    // One that --allow excuses goes its own way, and what it then saves has no reference.
    const isSound =
      inspection?.resumed && !inspection.problem && !inspection.state?.isExcused && point.circumstance === "any kill";
    return isSound ? [{ point, pickUp: inspection.pickUp ?? 0 }] : [];
  });
  const recordings = [
    async () => ({ second: sound && (await recordSecondLife(rig, recording, sound, expectation)) }),
    async () => ({ signalled: await recordSignal(rig, recording, sound, expectation) }),
  ];
  return Object.assign({}, ...(await eachSettled(recordings, localJobs, (recordOne): Promise<object> => recordOne())));
}

/** Tells of the plan, and returns the function that tells of each restart. */
function progressReporter({ rig, references, restarter, observer }: Exploration, states: number, restarts: number) {
  const { jobs } = restarter;
  const seconds = Math.min(rig.options.maxSeconds ?? Infinity, (restarts * restarter.seconds) / jobs);
  const isLong = seconds > LONG_SWEEP_SECONDS;
  observer.tell({ is: "planned", states, restarts, jobs, seconds, isLong });
  const suspected = new Set<string>();
  return (points: CrashPoint[], trials: Trials, point: CrashPoint, total: number) => {
    const alone = { ...point, kill: { ...point.kill, previous: undefined, save: undefined } };
    // Until the noise is measured, a clock would pass for a difference.
    const repeated = points.filter(({ stateId }) => (trials.get(stateId)?.length ?? 0) > 1);
    const problem = isLong ? judgeTrials(references, [alone, ...repeated], trials).inspections[0]?.problem : undefined;
    const isEarly = problem?.kind === "diverged" && repeated.length === 0;
    if (problem && !isEarly && !suspected.has(problem.kind)) {
      suspected.add(problem.kind);
      observer.tell({
        is: "suspected",
        problem,
        killed: maskDeep(killedAt(point, references.dialect, references.reference), rig.secrets),
      });
    }
    observer.tell({ is: "progress", done: trials.size, total });
  };
}
