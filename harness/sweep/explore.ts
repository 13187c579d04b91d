import { eachSettled } from "../base/concurrency.ts";
import { LINES } from "../history/reader/reading.ts";
import { pointsOf } from "../history/trace.ts";
import type { Judgement } from "../judge/judge.ts";
import { shardOf } from "./options.ts";
import type { Observer } from "./outcome.ts";
import { hasLinesForEachStep, type Steps } from "./plan/cadence.ts";
import type { CrashPoint } from "./plan/crash-point.ts";
import { distinct, inOrderOfInference, inOrderOfWorth, SAVES_FIRST, shareOf, untriedSorts } from "./plan/order.ts";
import { type PlanInput, planOf } from "./plan/plan.ts";
import { progressReporter } from "./progress.ts";
import { recordSecondLife, type SoundStart } from "./record/later-lives.ts";
import type { Recorded, RecordedProgram } from "./record/record.ts";
import { recordSignals } from "./record/signals.ts";
import { Inferrer } from "./restart/inference.ts";
import { measureNoise } from "./restart/noise.ts";
import { type Budget, countOf, isSpent, type Progress, restartFrom } from "./restart/restart.ts";
import type { Restarter } from "./restart/restarter.ts";
import { filesReadIn, judgeTrials, type References, type Trials } from "./restart/trials.ts";
import { commandFor } from "./run/command.ts";
import type { Rig } from "./run/rig.ts";

export interface Exploration {
  rig: Rig;
  recording: RecordedProgram;
  references: References;
  restarter: Restarter;
  observer: Observer;
  startedAt: number;
  /** How many runs this machine can make at once. */
  localJobs: number;
}

export interface Explored extends Progress {
  points: CrashPoint[];
  areSavesExact: boolean;
  /** How many sorts of crash point the budget left out. */
  untried: number;
}

/** A second kill and the warning signal. */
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
  const { options } = rig;
  const { maxPoints = Infinity, maxSeconds = Infinity, s3Lag } = options;
  const shard = shardOf(options);
  const jobsToSpend = restarter.left() - Math.min(3, restarter.left() / 3);
  const budget: Budget = {
    points: Math.floor(Math.min(maxPoints, jobsToSpend)),
    deadline: startedAt + maxSeconds * 1000,
  };
  const inOrder = budget.points < Infinity || maxSeconds < Infinity ? inOrderOfWorth : inOrderOfInference;
  const shareIn = (points: CrashPoint[]) => inOrder(shareOf(distinct(points), shard));

  let input: PlanInput = { steps: stepsOf(recording), first: recording.life, read: new Set(), withLaggingSync: s3Lag };
  let points = planOf(input);
  let progress: Progress = { trials: new Map(), inferences: new Map() };
  const report = progressReporter(
    exploration,
    distinct(points).length,
    Math.min(shareIn(points).length, budget.points),
  );
  const restartAll = async (some: CrashPoint[]) => {
    const total = Math.min(shareIn(points).length, budget.points);
    const { trials } = progress;
    const everySaveLoads = points.every(
      ({ sort, stateId }) => sort !== "settled" || (trials.get(stateId) ?? []).every(({ code }) => code === 0),
    );
    progress = await restartFrom(some, progress, {
      restarter,
      budget,
      inferrer: options.exhaustive || trials.size === 0 ? undefined : inferrerFor(exploration, points, trials),
      confirmsEarly: everySaveLoads && restarter.jobs > 1 && restarter.left() === Infinity,
      onJudged: (soFar, point) => report(points, soFar, point, total),
    });
  };
  const replan = (more: Partial<PlanInput> = {}) => {
    input = { ...input, ...more, read: filesReadIn(progress.trials) };
    points = planOf(input);
  };

  const settled = shareIn(points).filter(({ sort }) => sort === "settled");
  await restartAll(settled.slice(0, SAVES_FIRST));
  progress = { ...progress, trials: await measureNoise(references, points, progress.trials, restarter) };
  // What a run of another size saves has no reference.
  const owesLaterLives =
    shard.index === 1 && input.steps.positions.length > 1 && points.length > 1 && !references.resized;
  const hasLaterLives = owesLaterLives && !isSpent(budget, countOf(progress));
  replan(hasLaterLives ? await recordLaterLives(exploration, points, progress.trials, budget) : {});

  const restartUntilDone = async () => {
    for (let before = -1; progress.trials.size > before; ) {
      before = progress.trials.size;
      await restartAll(shareIn(points));
      if (String([...filesReadIn(progress.trials)].sort()) !== String([...input.read].sort())) replan();
    }
  };
  await restartUntilDone();
  const afterSignal =
    !isSpent(budget, countOf(progress)) && (await recordAfterSignal(exploration, points, progress.trials));
  if (afterSignal) {
    replan({ afterSignal });
    await restartUntilDone();
  }

  const isJudged = (stateId: string) => progress.trials.has(stateId) || progress.inferences.has(stateId);
  const untried = untriedSorts(shareIn(points), points, isJudged).length;
  return {
    ...progress,
    points,
    areSavesExact: hasLinesForEachStep(input.steps) && input.steps.arePrinted,
    untried: untried + (owesLaterLives && !hasLaterLives ? LATER_SORTS : 0),
  };
}

function inferrerFor({ rig, recording, references }: Exploration, points: CrashPoint[], trials: Trials): Inferrer {
  const { options, medium } = rig;
  return new Inferrer({
    points,
    inspections: judgeTrials(references, points, trials).inspections,
    artifacts: options.artifacts,
    commandOn: (state) => String(commandFor(options, state, medium.location, recording.launch.setUp)),
  });
}

/** The points from which a restart went on soundly. One that --allow excuses goes its own way, and has no reference. */
function soundStartsIn({ inspections }: Judgement, points: CrashPoint[]): SoundStart[] {
  return inspections.flatMap((inspection, index) => {
    const isSound = inspection?.resumed && !inspection.problem && !inspection.state?.isExcused;
    return isSound ? [{ point: points[index] as CrashPoint, pickUp: inspection.pickUp ?? 0 }] : [];
  });
}

async function recordLaterLives(
  { rig, recording, references, localJobs }: Exploration,
  points: CrashPoint[],
  trials: Trials,
  { deadline }: Budget,
): Promise<Pick<PlanInput, "second" | "signalled">> {
  const judgement = judgeTrials(references, points, trials);
  const { expectation } = judgement;
  const sound = soundStartsIn(judgement, points).find(({ point }) => point.circumstance === "any kill");
  const recordings = [
    async () => ({ second: sound && (await recordSecondLife(rig, recording, sound, expectation)) }),
    async () => ({ signalled: await recordSignals({ rig, recording, sound, expectation, jobs: localJobs, deadline }) }),
  ];
  return Object.assign({}, ...(await eachSettled(recordings, localJobs, (recordOne): Promise<object> => recordOne())));
}

/** The life of a run that resumed from a save which the signal caused. */
async function recordAfterSignal({ rig, recording, references }: Exploration, points: CrashPoint[], trials: Trials) {
  const isSavedOnSignal = ({ moment }: CrashPoint) => moment.is === "signalled" && moment.hasSaved && !moment.killed;
  if (!points.some(isSavedOnSignal)) return undefined;
  const judgement = judgeTrials(references, points, trials);
  const sound = soundStartsIn(judgement, points).find(({ point }) => isSavedOnSignal(point));
  return sound && recordSecondLife(rig, recording, sound, judgement.expectation);
}
