export { checkResumesLike, type ResumeOptions } from "./api/resumes-like.ts";
export { type VerifyOptions, verify } from "./api/verify.ts";
export {
  FaultNotFiredError,
  FaultUnavailableError,
  InputError,
  ProgramFailedError,
  SetupError,
  SpotcheckError,
  StorageError,
} from "./base/errors.ts";
export { eventsOf, type History, type HistoryEvent } from "./history/events.ts";
export { readHistory } from "./history/history-file.ts";
export type { Verdict } from "./judge/verdict.ts";
export { type Fault, faults } from "./model/faults.ts";
export type { SourceLine } from "./model/findings.ts";
export type { Scenario } from "./model/scenario.ts";
export type { SettingsInput as Settings } from "./model/settings.ts";
export type { EstimatorOptions, Inputs } from "./model/training-job.ts";
export type { Finding, SweepReport } from "./report/sweep-report.ts";
export { formatTimeline } from "./report/timeline.ts";
export type { Estimator, FitOptions } from "./sagemaker/launcher/estimator.ts";
export type { LaunchOptions } from "./sagemaker/launcher/launcher.ts";
export { JobFailedError, JobTimeoutError, type Run } from "./sagemaker/launcher/run.ts";
export { openSession, type Session } from "./sagemaker/launcher/session.ts";
export {
  NoCapacityError,
  QuotaExceededError,
  ThrottledError,
  UnavailableError,
} from "./sagemaker/launcher/unavailable.ts";
