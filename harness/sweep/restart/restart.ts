import { tmpdir } from "node:os";
import { eachSettled } from "../../base/concurrency.ts";
import type { Trace } from "../../history/trace.ts";
import { requireSpace } from "../media/space.ts";
import { bytesIn } from "../media/state.ts";
import type { CrashPoint } from "../plan/crash-point.ts";
import { undefinedIfOutOfTime } from "../time-limit.ts";
import type { Inference, Inferences, Inferrer } from "./inference.ts";
import type { Restarter } from "./restarter.ts";
import type { Trials } from "./trials.ts";

export interface Budget {
  /** The most states to judge. */
  points: number;
  /** Whether it is too late to begin another restart. */
  isLate(): boolean;
}

/** What is known of the states so far. */
export interface Progress {
  trials: Trials;
  inferences: Inferences;
  /** A cold run that showed the same crash as the run before it. */
  earlyWitness?: Trace;
  /** Time ran out on a restart that should long have ended, and so may have hung. */
  wasOverdue?: boolean;
}

export interface Round {
  restarter: Restarter;
  budget: Budget;
  /** Without one, every state is restarted from. */
  inferrer?: Inferrer;
  /** Whether a crash may be confirmed while other restarts run. */
  confirmsEarly: boolean;
  /** Work for a core that has no restart left to make while a crash is being confirmed. */
  meanwhile?(): Promise<unknown>;
  restart(point: CrashPoint): Promise<Trace>;
  onJudged(progress: Progress, point: CrashPoint, wasRestarted: boolean): void;
}

export const countOf = ({ trials, inferences }: Progress): number =>
  new Set([...trials.keys(), ...inferences.keys()]).size;

export const isSpent = ({ points, isLate }: Budget, begun: number): boolean => begun + 1 > points || isLate();

/** Contention does not raise the same exception twice, and only on a save that is unfinished. */
const crashedOnTornSave = ({ between, save }: CrashPoint, run?: Trace): boolean =>
  Boolean(run?.exception && run.code > 0 && between && save);

/** How many times its usual time a restart may take, without any sign of a hang. */
const USUAL_SPREAD = 3;

/**
 * Restarts from each of these points that has not been tried and cannot be inferred, in their order, while the budget
 * lasts. What was only likely before is inferred anew, since later restarts may have shown otherwise.
 */
export async function restartFrom(points: readonly CrashPoint[], before: Progress, round: Round): Promise<Progress> {
  const { restarter, budget, inferrer } = round;
  const untried = points.filter(({ stateId }) => !before.trials.has(stateId));
  const largest = untried.reduce((most, { state }) => Math.max(most, bytesIn(state)), 0);
  requireSpace(tmpdir(), restarter.jobs * 2 * largest);
  const trials = new Map<string, Trace[]>(before.trials);
  const inferences = new Map<string, Inference>([...before.inferences].filter(([stateId]) => trials.has(stateId)));
  const progress = { ...before, trials, inferences };
  let begun = trials.size;
  let mayConfirm = round.confirmsEarly && !before.earlyWitness;
  let isConfirming = false;
  /** For each restart that has begun, in order. */
  const crashes: Promise<boolean>[] = [];

  await eachSettled([...untried, undefined], restarter.jobs, async (point) => {
    if (!point) return isConfirming && round.meanwhile?.();
    const { stateId } = point;
    const inference = begun < budget.points ? inferrer?.infer(point, trials, inferences) : undefined;
    if (inference) {
      begun++;
      inferences.set(stateId, inference);
      if (inference.by === "what it reads") trials.set(stateId, trials.get(inference.from)?.slice(0, 1) ?? []);
      return round.onJudged(progress, point, false);
    }
    // Some jobs are kept back for confirming.
    if (isSpent(budget, begun) || restarter.left() <= 1) return;
    begun++;
    const startedAt = Date.now();
    const running = round.restart(point).catch(undefinedIfOutOfTime);
    const place = crashes.length;
    crashes.push(running.then((run) => crashedOnTornSave(point, run)).catch(() => false));
    const run = await running;
    if (!run) {
      progress.wasOverdue ||= Date.now() - startedAt > 1000 * (USUAL_SPREAD * restarter.seconds + 1);
      return;
    }
    trials.set(stateId, [run]);
    round.onJudged(progress, point, true);

    if (!mayConfirm || !crashedOnTornSave(point, run)) return;
    // The first to begin is confirmed, not the first to end, so that each sweep reports the same crash point.
    if ((await Promise.all(crashes.slice(0, place))).includes(true)) return;
    [mayConfirm, isConfirming] = [false, true];
    const cold = await restarter.restart(point, "bare").catch(undefinedIfOutOfTime);
    isConfirming = false;
    if (!cold || cold.exception !== run.exception || cold.code !== run.code) return;
    trials.set(stateId, [run, cold]);
    progress.earlyWitness = cold;
  });
  return progress;
}
