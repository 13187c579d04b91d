import { killedAt, type Observer } from "./outcome.ts";
import type { CrashPoint } from "./plan/crash-point.ts";
import { countOf, type Progress } from "./restart/restart.ts";
import type { Restarter } from "./restart/restarter.ts";
import { judgeTrials, type References } from "./restart/trials.ts";

/** Whoever waits longer than this is told how to shorten the sweep, and what it has met so far. */
const LONG_SWEEP_SECONDS = 120;

/** Tells of the plan, and returns the function that tells of each restart. */
export function progressReporter(
  sweep: { options: { maxSeconds?: number }; references: References; restarter: Restarter; tell: Observer["tell"] },
  states: number,
  restarts: number,
) {
  const { options, references, restarter, tell } = sweep;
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
      tell({ is: "suspected", problem, killed: killedAt(point, references.dialect, references.reference) });
    }
  };
}
