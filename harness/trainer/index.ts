export { FencedError } from "../base/errors.ts";
export { faults } from "../model/faults.ts";
export {
  type Callback,
  type Checkpoint,
  failAfterIteration,
  InjectedFailure,
  type TrainingMetrics,
} from "./callbacks.ts";
export { type FetchOptions, fetchCheckpoint, fetchResumeSet } from "./fetch.ts";
export type { BoostedOptions, DataParallelOptions, RestoreOptions, TrainerFitOptions } from "./options.ts";
export { type Result, type StoredResult, TrainingFailedError, WorkerError } from "./result.ts";
export {
  canRestore,
  dataParallelTrainer,
  lightgbmTrainer,
  openResult,
  restore,
  type Trainer,
  xgboostTrainer,
} from "./trainer.ts";
