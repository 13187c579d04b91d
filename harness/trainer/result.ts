import { SpotcheckError } from "../base/errors.ts";
import { ranked } from "../checkpoints/retention.ts";
import type { RunLog } from "../checkpoints/run-log.ts";
import type { History } from "../history/events.ts";
import type { Checkpoint, TrainingMetrics } from "./callbacks.ts";
import type { RunSpec } from "./options.ts";

export interface Result {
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

export function resultOf(log: RunLog<RunSpec>, history: History, iterationsSinceRestore: number): Result {
  const metricsHistory = log.reports.map(({ metrics }) => metrics as TrainingMetrics);
  const checkpoints = checkpointsOf(log);
  return {
    path: log.storage.uri,
    metrics: { trainingIteration: 0, ...metricsHistory.at(-1), iterationsSinceRestore },
    metricsHistory,
    checkpoint: checkpoints.at(-1),
    bestCheckpoint: ranked(checkpoints, log.spec?.checkpoints ?? {})[0],
    checkpoints,
    history,
  };
}
