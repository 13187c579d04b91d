import { eachSettled } from "../base/concurrency.ts";
import type { Judgement } from "../judge/judge.ts";
import type { Fault, SoundStart } from "./faults/fault.ts";
import type { State } from "./media/state.ts";
import { shardOf } from "./options.ts";
import { killedAt, type Observer } from "./outcome.ts";
import { hasLinesForEachStep } from "./plan/cadence.ts";
import type { CrashPoint } from "./plan/crash-point.ts";
import { distinct, inOrderOfInference, inOrderOfWorth, SAVES_FIRST, shareOf, untriedSorts } from "./plan/order.ts";
import { type PlanInput, planOf } from "./plan/plan.ts";
import type { RecordedProgram } from "./record/record.ts";
import { Inferrer } from "./restart/inference.ts";
import { measureNoise, type Restarting } from "./restart/noise.ts";
import { countOf, isSpent, type Progress, restartFrom } from "./restart/restart.ts";
import { filesReadIn, judgeTrials } from "./restart/trials.ts";
import { commandFor } from "./run/command.ts";
import type { Running } from "./run/order.ts";

export interface Exploration extends Running, Restarting {
  faults: readonly Fault[];
  /** How many runs the faults may make at once on this machine. */
  localJobs: number;
  recording: RecordedProgram;
  tell: Observer["tell"];
  startedAt: number;
}

export interface Explored extends Progress {
  points: CrashPoint[];
  areSavesExact: boolean;
  /** How many sorts of crash point the budget left out. */
  untried: number;
}

/**
 * Plans and restarts by turns. The finished saves go first. What their restarts show decides which further runs are
 * recorded and which files matter, and so what else there is to try.
 */
export async function explore(exploration: Exploration): Promise<Explored> {
  const { options, places, recording, references, restarter, localJobs, startedAt } = exploration;
  const { maxPoints = Infinity, maxSeconds = Infinity } = options;
  const shard = shardOf(options);
  const jobsToSpend = restarter.left() - Math.min(3, restarter.left() / 3);
  const budget = { points: Math.floor(Math.min(maxPoints, jobsToSpend)), deadline: startedAt + maxSeconds * 1000 };
  const inOrder = budget.points < Infinity || maxSeconds < Infinity ? inOrderOfWorth : inOrderOfInference;
  const shareIn = (points: CrashPoint[]) => inOrder(shareOf(distinct(points), shard));

  let input: PlanInput = { steps: recording.steps, first: recording.life, read: new Set() };
  let { faults } = exploration;
  let points = planOf(input, faults);
  let progress: Progress = { trials: new Map(), inferences: new Map() };
  const totalNow = () => Math.min(shareIn(points).length, budget.points);
  const report = progressReporter(exploration, distinct(points).length, totalNow());
  const judgeNow = () => judgeTrials(references, points, progress.trials);
  const commandOn = (state: State) => String(commandFor(options, state, places.location, recording.launch.setUp));
  const inferrerNow = () =>
    new Inferrer({ points, inspections: judgeNow().inspections, artifacts: options.artifacts, commandOn });
  const restartAll = async (some: CrashPoint[]) => {
    const total = totalNow();
    const { trials } = progress;
    const everySaveLoads = points.every(
      ({ sort, stateId }) => sort !== "settled" || (trials.get(stateId) ?? []).every(({ code }) => code === 0),
    );
    progress = await restartFrom(some, progress, {
      restarter,
      budget,
      inferrer: options.exhaustive || trials.size === 0 ? undefined : inferrerNow(),
      confirmsEarly: everySaveLoads && restarter.jobs > 1 && restarter.left() === Infinity,
      onJudged: (soFar, point) => report(points, soFar, point, total),
    });
  };
  const replan = () => {
    input = { ...input, read: filesReadIn(progress.trials) };
    points = planOf(input, faults);
  };
  const recordFaults = async () => {
    const judgement = judgeNow();
    const known = { expectation: judgement.expectation, sound: soundStartsIn(judgement, points) };
    const given = { ...exploration, ...known, jobs: localJobs, deadline: budget.deadline };
    faults = await eachSettled(faults, localJobs, async (fault) => (await fault.record?.(given)) ?? fault);
  };

  const settled = shareIn(points).filter(({ sort }) => sort === "settled");
  await restartAll(settled.slice(0, SAVES_FIRST));
  progress = { ...progress, trials: await measureNoise(exploration, points, progress.trials) };
  // What a run of another size saves has no reference.
  const owesLaterLives =
    shard.index === 1 && input.steps.positions.length > 1 && points.length > 1 && !references.resized;
  const owed = () => (owesLaterLives ? faults.filter(({ record }) => record).length : 0);
  const mayRecord = () => owed() > 0 && !isSpent(budget, countOf(progress));
  const unrecorded = mayRecord() ? 0 : owed();
  do {
    if (mayRecord()) await recordFaults();
    replan();
    for (let before = -1; progress.trials.size > before; ) {
      before = progress.trials.size;
      await restartAll(shareIn(points));
      if (String([...filesReadIn(progress.trials)].sort()) !== String([...input.read].sort())) replan();
    }
  } while (mayRecord());

  const isJudged = (stateId: string) => progress.trials.has(stateId) || progress.inferences.has(stateId);
  const untried = untriedSorts(shareIn(points), points, isJudged).length + unrecorded;
  return { ...progress, points, untried, areSavesExact: hasLinesForEachStep(input.steps) && input.steps.arePrinted };
}

/** The points from which a restart went on soundly. One that --allow excuses goes its own way, and has no reference. */
function soundStartsIn({ inspections }: Judgement, points: CrashPoint[]): SoundStart[] {
  return inspections.flatMap((inspection, index) => {
    const isSound = inspection?.resumed && !inspection.problem && !inspection.isExcused;
    return isSound ? [{ point: points[index] as CrashPoint, pickUp: inspection.pickUp ?? 0 }] : [];
  });
}

/** Whoever waits longer than this is told how to shorten the sweep, and what it has met so far. */
const LONG_SWEEP_SECONDS = 120;

/** Tells of the plan, and returns the function that tells of each restart. */
function progressReporter({ options, references, restarter, tell }: Exploration, states: number, restarts: number) {
  const { jobs } = restarter;
  const seconds = Math.min(options.maxSeconds ?? Infinity, (restarts * restarter.seconds) / jobs);
  const isLong = seconds > LONG_SWEEP_SECONDS;
  tell({ is: "planned", states, restarts, jobs, seconds, isLong });
  const suspected = new Set<string>();
  return (points: CrashPoint[], progress: Progress, point: CrashPoint | undefined, total: number) => {
    tell({ is: "progress", done: countOf(progress), total });
    if (!point || !isLong) return;
    const { trials } = progress;
    const alone = { ...point, kill: { ...point.kill, previous: undefined, save: undefined } };
    // Until the noise is measured, a clock would pass for a difference.
    const repeated = points.filter(({ stateId }) => (trials.get(stateId)?.length ?? 0) > 1);
    const problem = judgeTrials(references, [alone, ...repeated], trials).inspections[0]?.problem;
    const isEarly = problem?.kind === "diverged" && repeated.length === 0;
    if (problem && !isEarly && !suspected.has(problem.kind)) {
      suspected.add(problem.kind);
      tell({ is: "suspected", problem, killed: killedAt(point, references) });
    }
  };
}
