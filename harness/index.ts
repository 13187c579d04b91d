export type { Estimator, FitOptions } from "./backends/estimator.ts";
export type { LaunchOptions } from "./backends/launcher.ts";
export { JobFailedError, JobTimeoutError, type Run } from "./backends/run.ts";
export { openSession, type Session } from "./backends/session.ts";
export { NoCapacityError, QuotaExceededError, ThrottledError } from "./backends/unavailable.ts";
export { checkResumesLike, type ResumeOptions } from "./checkers/resumes-like.ts";
export type { Verdict } from "./checkers/verdict.ts";
export { eventsOf, type History, type HistoryEvent } from "./history/events.ts";
export { readHistory } from "./history/history-file.ts";
export {
  FaultNotFiredError,
  FaultUnavailableError,
  InputError,
  SetupError,
  SpotcheckError,
  StorageError,
} from "./job/errors.ts";
export { type Fault, faults } from "./job/faults.ts";
export type { Scenario } from "./job/scenario.ts";
export type { EstimatorOptions, Inputs } from "./job/training-job.ts";
export { formatTimeline } from "./report/timeline.ts";
export type { SettingsInput as Settings } from "./settings/settings.ts";
export type { VerifyOptions } from "./sweep/options.ts";
export type { Finding, SweepReport } from "./sweep/report.ts";
