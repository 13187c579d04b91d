import { eachSettled } from "../base/concurrency.ts";
import type { Judgement } from "../judge/judge.ts";
import type { Problem } from "../judge/problem.ts";
import type { Fault, Hindrance, LaterLives, SoundStart } from "./faults/fault.ts";
import { restartAndRecord } from "./faults/later-life.ts";
import type { State } from "./media/state.ts";
import { restartLaunchOf, restartsOtherwise } from "./options.ts";
import { killedAt, type Observer } from "./outcome.ts";
import { hasLinesForEachStep } from "./plan/cadence.ts";
import type { CrashPoint } from "./plan/crash-point.ts";
import { distinct, inOrderOfInference, inOrderOfWorth, SAVES_FIRST, untriedSorts } from "./plan/order.ts";
import { type PlanInput, planOf } from "./plan/plan.ts";
import { ProgressMeter } from "./progress.ts";
import type { RecordedProgram } from "./record/record.ts";
import { Inferrer } from "./restart/inference.ts";
import { measureNoise, type Restarting } from "./restart/noise.ts";
import { countOf, isSpent, type Progress, type Round, restartFrom } from "./restart/restart.ts";
import { filesReadIn, judgeTrials, type References, type Trials } from "./restart/trials.ts";
import { commandFor } from "./run/command.ts";
import type { Running } from "./run/order.ts";
import type { WarnedRun } from "./schedulers/scheduler.ts";
import { schedulerOf } from "./schedulers/schedulers.ts";
import { undefinedIfOutOfTime } from "./time-limit.ts";

export interface Exploration extends Running, Restarting {
  faults: readonly Fault[];
  /** How many runs the faults may make at once on this machine. */
  localJobs: number;
  isTraced: boolean;
  recording: RecordedProgram;
  tell: Observer["tell"];
  /** When `--max-seconds` is over, in epoch milliseconds. */
  deadline: number;
  /** The runs that were made before it began. It adds to the `lives`. */
  trials: Trials;
  lives: LaterLives;
  share: Share;
  meanwhile?: Round["meanwhile"];
}

/** What falls to this machine. */
export interface Share {
  of(points: CrashPoint[]): CrashPoint[];
  hasLaterLives: boolean;
  /** Whether it is the one that confirms what the restarts show. */
  confirms: boolean;
}

export interface Explored extends Progress {
  points: CrashPoint[];
  areSavesExact: boolean;
  /** How many sorts of crash point the budget left out. */
  untried: number;
  /** The faults that were asked for, and that cannot strike this program. */
  hindered: { fault: string; because: Hindrance }[];
  /** The runs that were given a notice. */
  warned: WarnedRun[];
}

/** About how many crash points a fault's further runs bring. */
const POINTS_OF_A_LATER_LIFE = 2;
/** What is kept of the time for a confirmation, as a multiple of what that should take. */
const MARGIN = 1.5;

/**
 * Plans and restarts by turns. The finished saves go first. What their restarts show decides which further runs are
 * recorded and which files matter, and so what else there is to try.
 */
export async function explore(exploration: Exploration): Promise<Explored> {
  const { options, places, recording, references, restarter, localJobs, deadline, share, lives, tell } = exploration;
  const { maxPoints = Infinity } = options;
  const suspected = new Set<Problem["kind"]>();
  const jobsToSpend = restarter.left() - Math.min(3, restarter.left() / 3);
  // A finding that is confirmed is worth more than further restarts.
  const keptSeconds = () => (suspected.size > 0 ? MARGIN * (recording.coldSeconds + restarter.seconds) : 0);
  const isLate = () => Date.now() + 1000 * keptSeconds() >= deadline;
  const budget = { points: Math.floor(Math.min(maxPoints, jobsToSpend)), isLate };

  let progress: Progress = { trials: exploration.trials, inferences: new Map() };
  let input: PlanInput = { steps: recording.steps, first: recording.life, read: new Set() };
  let { faults } = exploration;
  let points = planOf(input, faults);
  const mayRunOut = Date.now() + (1000 * distinct(points).length * restarter.seconds) / restarter.jobs > deadline;
  const inOrder = budget.points < Infinity || mayRunOut ? inOrderOfWorth : inOrderOfInference;
  const shareIn = (some: CrashPoint[]) => inOrder(share.of(distinct(some)));
  // A program that has saved nothing may still do so when it is warned.
  const maySave =
    points.length > 1 || recording.handlesSignal || schedulerOf(options).noticesFor(recording.trace)[0].by;
  const owesLaterLives =
    share.hasLaterLives && input.steps.positions.length > 1 && Boolean(maySave) && !restartsOtherwise(options);
  const owed = () => (owesLaterLives ? faults.filter(({ record }) => record).length : 0);
  const settled = shareIn(points).filter(({ sort }) => sort === "settled");
  const resumesAgain = owesLaterLives && faults.some((fault) => fault.resumesFromFirstSave);
  const toRecord = resumesAgain && !options.exhaustive ? settled[0] : undefined;

  const meter = new ProgressMeter(options, budget.points, tell);
  meter.plan(shareIn(points), progress, resumesAgain ? POINTS_OF_A_LATER_LIFE : 0);
  const isLong = meter.announce(distinct(points).length, restarter, (deadline - Date.now()) / 1000);
  const onJudged = ({ trials }: Progress, point: CrashPoint, wasRestarted: boolean) => {
    meter.note(point, wasRestarted);
    const problem = wasRestarted && (isLong || deadline < Infinity) && suspicionOf(point, points, trials, references);
    if (!problem || suspected.has(problem.kind)) return;
    suspected.add(problem.kind);
    if (isLong) tell({ is: "suspected", problem, killed: killedAt(point, references) });
  };

  const judgeNow = () => judgeTrials(references, points, progress.trials);
  const launch = restartLaunchOf(recording.launch, options);
  const commandOn = (state: State) => String(commandFor(options, state, places.location, launch));
  const inferrerNow = () =>
    new Inferrer({ points, inspections: judgeNow().inspections, artifacts: options.artifacts, commandOn });
  const restart = async (point: CrashPoint) => {
    if (point === toRecord) return restartAndRecord(point, restarter, lives);
    // Only a restart from a finished save is asked which checkpoints it ends with.
    return point.firstRun ?? restarter.restart(point, "usual", { mayJoin: point.circumstance !== "any kill" });
  };
  const restartAll = async (some: CrashPoint[], mayInfer: boolean) => {
    const { trials } = progress;
    const everySaveLoads = points.every(
      ({ sort, stateId }) => sort !== "settled" || (trials.get(stateId) ?? []).every(({ code }) => code === 0),
    );
    progress = await restartFrom(some, progress, {
      restarter,
      restart,
      budget,
      inferrer: mayInfer ? inferrerNow() : undefined,
      confirmsEarly: share.confirms && everySaveLoads && restarter.jobs > 1 && restarter.left() === Infinity,
      meanwhile: exploration.meanwhile,
      onJudged,
    });
  };
  const replan = () => {
    input = { ...input, read: filesReadIn(progress.trials) };
    points = planOf(input, faults);
    meter.plan(shareIn(points), progress);
  };
  let unrecorded = 0;
  const recordFaults = async () => {
    const judgement = judgeNow();
    const known = { expectation: judgement.expectation, sound: soundStartsIn(judgement, points) };
    const given = { ...exploration, ...known, jobs: localJobs };
    faults = await eachSettled(faults, localJobs, async (fault) => {
      const recorded = fault.record ? await fault.record(given).catch(undefinedIfOutOfTime) : fault;
      unrecorded += Number(!recorded);
      return { name: fault.name, ...(recorded ?? { plan: fault.plan }) };
    });
  };

  await restartAll(settled.slice(0, SAVES_FIRST), false);
  progress = { ...progress, trials: await measureNoise(exploration, points, progress.trials) };
  // Now that the noise is known, and beside each other, the first restarts may show more than each did alone.
  if (deadline < Infinity)
    for (const each of judgeNow().inspections) if (each?.problem) suspected.add(each.problem.kind);
  const mayRecord = () => owed() > 0 && !isSpent(budget, countOf(progress));
  if (!mayRecord()) unrecorded = owed();
  do {
    if (mayRecord()) await recordFaults();
    replan();
    for (let before = -1; progress.trials.size > before; ) {
      before = progress.trials.size;
      await restartAll(shareIn(points), !options.exhaustive);
      if (String([...filesReadIn(progress.trials)].sort()) !== String([...input.read].sort())) replan();
    }
  } while (mayRecord());
  meter.finish();

  const isJudged = (stateId: string) => progress.trials.has(stateId) || progress.inferences.has(stateId);
  const untried = untriedSorts(shareIn(points), points, isJudged).length + unrecorded;
  const hindered = faults.flatMap(({ name = "", record, whyUntried }) => {
    const because = record && restartsOtherwise(options) ? "another command" : whyUntried?.(points);
    return because ? { fault: name, because } : [];
  });
  const warned = faults.flatMap((fault) => fault.warned ?? []);
  return {
    ...progress,
    points,
    untried,
    hindered,
    warned,
    areSavesExact: hasLinesForEachStep(input.steps) && input.steps.arePrinted,
  };
}

/** The points from which a restart went on soundly. One that --allow excuses goes its own way, and has no reference. */
function soundStartsIn({ inspections }: Judgement, points: CrashPoint[]): SoundStart[] {
  return inspections.flatMap((inspection, index) => {
    const isSound = inspection?.resumed && !inspection.problem && !inspection.isExcused && !points[index]?.strike;
    return isSound ? [{ point: points[index] as CrashPoint, pickUp: inspection.pickUp ?? 0 }] : [];
  });
}

/** What one restart shows by itself. */
function suspicionOf(point: CrashPoint, points: CrashPoint[], trials: Trials, references: References) {
  const alone = { ...point, kill: { ...point.kill, previous: undefined, save: undefined } };
  // Until the noise is measured, a clock would pass for a difference.
  const repeated = points.filter(({ stateId }) => (trials.get(stateId)?.length ?? 0) > 1);
  const problem = judgeTrials(references, [alone, ...repeated], trials).inspections[0]?.problem;
  return problem?.kind === "diverged" && repeated.length === 0 ? undefined : problem;
}
