import { tmpdir } from "node:os";
import { eachSettled } from "../../base/concurrency.ts";
import type { Trace } from "../../history/trace.ts";
import { requireSpace } from "../media/space.ts";
import { bytesIn } from "../media/state.ts";
import type { CrashPoint } from "../plan/crash-point.ts";
import type { Restarter } from "./restarter.ts";
import type { Trials } from "./trials.ts";

export interface Budget {
  /** The most states to restart from. */
  points: number;
  /** In epoch milliseconds. */
  deadline: number;
}

/** Two restarts are made however late it is, since no verdict can rest on fewer. */
export const isSpent = ({ points, deadline }: Budget, begun: number): boolean =>
  begun + 1 > points || (begun > 1 && Date.now() > deadline);

/** Restarts from each of these points that has not been tried, in their order, while the budget lasts. */
export async function restartFrom(
  points: readonly CrashPoint[],
  before: Trials,
  restarter: Restarter,
  budget: Budget,
  onRestart: (trials: Trials, point: CrashPoint) => void,
): Promise<Trials> {
  const untried = points.filter(({ stateId }) => !before.has(stateId));
  const largest = untried.reduce((most, { state }) => Math.max(most, bytesIn(state)), 0);
  requireSpace(tmpdir(), restarter.jobs * 2 * largest);
  const trials = new Map<string, Trace[]>(before);
  let begun = before.size;
  await eachSettled(untried, restarter.jobs, async (point) => {
    // Some jobs are kept back for confirming.
    if (isSpent(budget, begun) || restarter.left() <= 1) return;
    begun++;
    trials.set(point.stateId, [await restarter.restart(point.state, "usual")]);
    onRestart(trials, point);
  });
  return trials;
}
