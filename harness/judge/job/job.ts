import { groupBy } from "../../base/group-by.ts";
import { attemptsOf, eventsOf, type History } from "../../history/events.ts";
import type { Curve } from "../../history/reader/curve.ts";
import { type Dialect, learnDialect } from "../../history/reader/dialect.ts";
import { hasOnlyReportedSteps, type Placed, readingsOf } from "../../history/reader/readings.ts";
import { pointsOf, type Trace, traceOf } from "../../history/trace.ts";
import type { Comparison, Restart } from "../case.ts";
import { type Judgement, judge } from "../judge.ts";

/** Why two histories cannot be judged at all. */
export type Unjudgeable =
  | { because: "steady run incomplete" | "no steps" | "never restarted" | "no end" }
  | { because: "unknown metric"; name: string; printed: string[] }
  | { because: "failed"; status: string; reason?: string };

/** The judgement has one inspection for each attempt after the first. */
export interface JobJudgement extends Judgement {
  /** Whether any attempt was given a checkpoint. */
  wasRestored: boolean;
}

/** Sets a job that was interrupted beside one that was not, and hands them to the judge. */
export function judgeJob(resumed: History, steady: History, comparison: Comparison): JobJudgement | Unjudgeable {
  if (eventsOf(steady, "run-ended")[0]?.status !== "Completed") return { because: "steady run incomplete" };
  const usesReportedSteps = hasOnlyReportedSteps(steady) || hasOnlyReportedSteps(resumed);
  const { dialect, reference } = referenceOf(steady, readingsOf(steady, usesReportedSteps));
  const printed = [...new Set(reference.curves.flatMap(({ series }) => [...series.values()].map(({ name }) => name)))];
  if (printed.length === 0) return { because: "no steps" };
  const name = comparison.metrics?.find((each) => !printed.includes(each));
  if (name) return { because: "unknown metric", name, printed };
  if (attemptsOf(resumed) < 2) return { because: "never restarted" };
  const [end] = eventsOf(resumed, "run-ended");
  if (!end) return { because: "no end" };
  if (end.status !== "Completed") return { because: "failed", status: end.status, reason: end.reason };

  const readings = readingsOf(resumed, usesReportedSteps);
  // The job completed, so whatever ended an earlier attempt was a fault that it was meant to survive.
  const [first, ...later] = Array.from({ length: attemptsOf(resumed) }, (_, index) => ({
    ...traceOf(resumed, dialect, index + 1, readings),
    code: 0,
  })) as [Trace, ...Trace[]];
  const restored = (attempt: number) =>
    eventsOf(resumed, "attempt-started").find((event) => event.attempt === attempt)?.restoredFiles !== 0;

  let reached = -1;
  const restarts = later.map((run, index): Restart => {
    const killed = later[index - 1] ?? first;
    reached = Math.max(reached, lastStepOf(killed, reference));
    // A counter that began again says too little of how far the attempt came.
    const isCountedAnew = index > 0 && pointsOf(killed)[0]?.position === pointsOf(reference)[0]?.position;
    const kill = {
      reached,
      at: 0,
      previous: index - 1,
      // A program that saves a step before printing it loses that one line to a kill.
      furthest: isCountedAnew ? undefined : reached + 2,
      // What was saved before the first line, or just after it, may rightly lead back to that line.
      floor: restored(index + 2) && reached > 0 ? ({ step: 1, by: "unused-save" } as const) : undefined,
    };
    return { kill, runs: [run], isCutShort: index < later.length - 1 };
  });
  const judgement = judge({ dialect, reference, origin: first, second: first, isJob: true, restarts, comparison });
  return { ...judgement, wasRestored: later.some((_, index) => restored(index + 2)) };
}

/** On real spot instances the steady run may be interrupted too. Its steps are then those of all its attempts. */
function referenceOf(steady: History, readings: Placed[]): { dialect: Dialect; reference: Trace } {
  const byAttempt = [...groupBy(readings, ({ attempt }) => attempt).values()];
  const [longest = []] = byAttempt.toSorted((a, b) => b.length - a.length);
  const dialect = learnDialect(longest, Infinity);
  const attempts = Array.from({ length: Math.max(1, attemptsOf(steady)) }, (_, index) =>
    traceOf(steady, dialect, index + 1, readings),
  );
  const last = attempts.at(-1) as Trace;
  const curves = last.curves.map((curve, source) => {
    const all = attempts.map(({ curves }) => curves[source] as Curve);
    const points = new Map(all.flatMap(({ points }) => points.map((point) => [point.position, point])));
    const series = new Map(all.flatMap(({ series }) => [...series]));
    return { ...curve, series, points: [...points.values()].sort((a, b) => a.position - b.position) };
  });
  return { dialect, reference: { ...last, curves } };
}

function lastStepOf(run: Trace, reference: Trace): number {
  const position = pointsOf(run).at(-1)?.position ?? -Infinity;
  return pointsOf(reference).findLastIndex((point) => point.position <= position);
}
