import { SpotcheckError } from "../base/errors.ts";
import { ranked, scoreOf } from "../checkpoints/retention.ts";
import type { RunLog } from "../checkpoints/run-log.ts";
import type { History } from "../history/events.ts";
import type { Checkpoint, TrainingMetrics } from "./callbacks.ts";
import type { RunSpec } from "./options.ts";

/** What a run's folder holds. */
export interface StoredResult {
  /** The URI of the run's folder, which is what `restore` takes. */
  path: string;
  /** Of the last committed report. */
  metrics: TrainingMetrics;
  metricsHistory: TrainingMetrics[];
  /** The newest. */
  checkpoint?: Checkpoint;
  /** The best by `checkpoints.bestBy`, or else the newest. */
  bestCheckpoint?: Checkpoint;
  /** All that are kept, oldest first. */
  checkpoints: Checkpoint[];
  /** Likely mistakes that did not fail the run. */
  warnings: string[];
}

export interface Result extends StoredResult {
  /** What happened during this `fit`. */
  history: History;
}

/** A `fit` ran out of retries. `cause` is the last attempt's error: a `WorkerError`, or what a callback threw. */
export class TrainingFailedError extends SpotcheckError {
  readonly #result: Result;

  constructor(message: string, cause: unknown, result: Result) {
    super(message, { cause });
    this.#result = result;
  }

  /** What had been committed by then. */
  get result(): Result {
    return this.#result;
  }

  /** Test runners would otherwise copy the whole history into their reports. */
  toJSON(): object {
    const { name, message, stack, cause } = this;
    return { name, message, stack, cause, historyPath: this.#result.history.path };
  }
}

/** A worker's own exception: `name`, `message` and `stack` are the ones it had there. */
export class WorkerError extends Error {
  readonly rank?: number;

  constructor({ name, message, trace, rank }: { name: string; message: string; trace?: string; rank?: number }) {
    super(message);
    this.name = name;
    this.rank = rank;
    this.stack = trace ?? `${name}: ${message}`;
  }
}

export function checkpointsOf(log: RunLog<RunSpec>): Checkpoint[] {
  return log.kept.map(({ iteration, folder, metrics }) => ({
    iteration,
    uri: `${log.storage.uri}/${folder}`,
    metrics: metrics as TrainingMetrics,
  }));
}

export function storedResultOf(log: RunLog<RunSpec>): StoredResult {
  const metricsHistory = log.reports.map(({ metrics }) => metrics as TrainingMetrics);
  const checkpoints = checkpointsOf(log);
  return {
    path: log.storage.uri,
    metrics: metricsHistory.at(-1) ?? { trainingIteration: 0, iterationsSinceRestore: 0 },
    metricsHistory,
    checkpoint: checkpoints.at(-1),
    bestCheckpoint: ranked(checkpoints, log.spec?.checkpoints ?? {})[0],
    checkpoints,
    warnings: warningsOf(log),
  };
}

export function resultOf(log: RunLog<RunSpec>, history: History, iterationsSinceRestore: number): Result {
  const stored = storedResultOf(log);
  return { ...stored, metrics: { ...stored.metrics, iterationsSinceRestore }, history };
}

export function warningsOf({ reports, kept, spec }: RunLog<RunSpec>): string[] {
  if (reports.length === 0)
    return ["The loop never called report, so the run has no metrics and no checkpoint. Call it after each iteration."];
  const wanted = spec?.checkpoints.bestBy?.metric;
  if (!wanted) return [];
  const scored = kept.length > 0 ? kept : reports;
  if (scored.some(({ metrics }) => scoreOf(metrics, wanted) !== undefined)) return [];
  const reported = [...new Set(reports.flatMap(({ metrics }) => Object.keys(metrics)))];
  const cause = reports.some(({ metrics }) => scoreOf(metrics, wanted) !== undefined)
    ? "it never came with a checkpoint. Give both in one call of report"
    : `rank 0 never reported one. Its metrics were: ${reported.join(", ")}`;
  return [
    `checkpoints.bestBy needs the number "${wanted}", but ${cause}. All checkpoints were kept, and the newest stands in for the best.`,
  ];
}
