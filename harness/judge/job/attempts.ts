// A job's history as the runs that the judge takes.
import { patternOf } from "../../base/names.ts";
import { attemptsOf, eventsOf, type History } from "../../history/events.ts";
import type { Update } from "../../history/inside.ts";
import type { Curve, Point } from "../../history/reader/curve.ts";
import type { Dialect } from "../../history/reader/dialect.ts";
import type { Placed } from "../../history/reader/readings.ts";
import { hasSteps, type Trace, traceOf } from "../../history/trace.ts";
import { largest } from "../series/samples.ts";

/** Whatever ended an attempt before the last was a fault that the job was meant to survive. */
export function attemptsIn(history: History, dialect: Dialect, readings: Placed[]): Trace[] {
  const count = Math.max(1, attemptsOf(history));
  const [end] = eventsOf(history, "run-ended");
  const uploads = eventsOf(history, "file-synced");
  return Array.from({ length: count }, (_, index) => {
    const attempt = index + 1;
    // Which restored files it opens cannot be seen, so it is taken to read them all.
    const read = [...new Set(uploads.flatMap((upload) => (upload.attempt < attempt ? patternOf(upload.path) : [])))];
    const run = { ...traceOf(history, dialect, attempt, readings), read };
    const wasStruck = attempt < count || eventsOf(history, "fault-fired").some((fired) => fired.attempt === attempt);
    if (end?.status === "Completed" && attempt === count) return { ...run, code: 0 };
    if (end?.status === "Failed" && !wasStruck) return { ...run, code: run.code || 1 };
    if (end?.status === "Stopped" && !wasStruck && hasStalled(history, attempt, readings))
      return { ...run, cutOff: "hang" };
    return { ...run, code: 0, wasKilled: true };
  });
}

/** Whether an attempt that was stopped had long made no step and no save, beside how long those took before. */
function hasStalled(history: History, attempt: number, readings: Placed[]): boolean {
  const signs = [
    ...eventsOf(history, "attempt-started"),
    ...eventsOf(history, "file-synced"),
    ...readings.filter(({ counters }) => Object.keys(counters).length > 0),
  ];
  const timesOf = (own: number) => signs.flatMap((sign) => (sign.attempt === own ? sign.at : [])).sort((a, b) => a - b);
  const before = timesOf(1);
  const longestWait = largest(before.map((at, index) => at - (before[index - 1] ?? at)));
  const [{ at = 0, reason = "" } = {}] = eventsOf(history, "run-ended");
  const quiet = at - (timesOf(attempt).at(-1) ?? at);
  // A job that its time limit ends has had all the patience that its owner has.
  const isOutOfTime = reason === "MaxRuntimeExceeded" || reason === "MaxWaitTimeExceeded";
  return quiet > (isOutOfTime ? 3 * longestWait : Math.max(10 * longestWait, 10_000));
}

/** Attempts that each went on from the one before, as one run. Of the steps that two ran, the later one's count. */
export function joined(attempts: Trace[]): Trace {
  const last = attempts.at(-1) as Trace;
  const curves = last.curves.map((curve, source): Curve => {
    const all = attempts.map(({ curves }) => curves[source] as Curve);
    const before = (points: Point[], later: Point[]) =>
      points.filter(({ position }) => position < (later[0]?.position ?? Infinity));
    const points = all.reduce<Point[]>((soFar, { points }) => [...before(soFar, points), ...points], []);
    return { ...curve, points, series: new Map(all.flatMap(({ series }) => [...series])) };
  });
  const workers = new Set(attempts.flatMap(({ inside }) => [...inside.updates.keys()]));
  const byWorker = <Item>(itemsOf: (run: Trace, worker: number) => Item[]) =>
    new Map([...workers].map((worker) => [worker, attempts.flatMap((run) => itemsOf(run, worker))]));
  const savings = byWorker(({ inside }, worker) => inside.savings.get(worker) ?? []);
  const shipped = attempts.flatMap(({ artifacts }) =>
    [...artifacts].filter(([, { isShipped }]) => isShipped && last.wasKilled),
  );
  return {
    ...last,
    curves,
    artifacts: new Map([...shipped, ...last.artifacts]),
    inside: { ...last.inside, updates: byWorker(updatesUpToTheKill), savings },
  };
}

/** A kill may come between a save and the next update, and what was saved then stands in for that. */
function updatesUpToTheKill({ inside, wasKilled }: Trace, worker: number): Update[] {
  const updates = inside.updates.get(worker) ?? [];
  const saving = inside.savings.get(worker)?.at(-1);
  if (!wasKilled || !saving || saving.step !== updates.at(-1)?.step) return updates;
  const values = saving.values.filter(({ part, role }) => part === "optimizer" || role === "trained");
  return [...updates, { ...saving, type: "update", step: saving.step + 1, values, batches: [] }];
}

/** A killed run with the steps that it would have gone on to, as far as a restart tells of them. They have no values. */
export function withStepsToCome(killed: Trace, restart: Trace): Trace {
  const curves = killed.curves.map((curve, source) => {
    const own = restart.curves[source]?.points ?? [];
    const last = curve.points.at(-1)?.position ?? Infinity;
    const gapsIn = (points: Point[]) =>
      points.slice(1).map(({ position }, index) => position - (points[index] as Point).position);
    const stride = largest([...gapsIn(curve.points), ...gapsIn(own)]);
    // Two are enough to show a restart that skips some.
    const skipped = [last + stride, last + 2 * stride].filter((position) => position < (own[0]?.position ?? 0));
    const positions = [...skipped, ...own.map(({ position }) => position)].filter((position) => position > last);
    const toCome = positions.map((position): Point => ({ position, at: Infinity, values: new Map() }));
    return { ...curve, points: [...curve.points, ...toCome] };
  });
  return hasSteps(killed) ? { ...killed, curves } : killed;
}
