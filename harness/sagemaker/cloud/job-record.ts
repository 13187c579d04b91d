import type { Clock } from "../../base/clock.ts";
import { printProgress } from "../../base/progress.ts";
import type { EventBody, HistoryEvent } from "../../history/events.ts";
import { joinUri } from "../../storage/locations.ts";
import type { CreateRequest } from "./create-request.ts";
import type { Shipped } from "./log-agent.ts";
import { MetricMatcher } from "./metric-matcher.ts";

export type StopCause = "Stopped" | "MaxRuntimeExceeded" | "MaxWaitTimeExceeded";
type Status = "InProgress" | "Stopping" | "Completed" | "Failed" | "Stopped";

const MESSAGES = {
  Starting: "Starting the training job",
  Pending: "Training job waiting for capacity",
  Downloading: "Downloading input data",
  Training: "Training image download completed. Training in progress.",
  Interrupted: "Spot instances were interrupted",
  Uploading: "Uploading generated training model",
  Stopping: "Stopping the training job",
  Completed: "Training job completed",
  Failed: "Training job failed",
  Stopped: "Training job stopped",
  MaxRuntimeExceeded: "Training job runtime exceeded MaxRuntimeInSeconds provided",
  MaxWaitTimeExceeded: "Training job wait time exceeded MaxWaitTimeInSeconds provided",
};
type SecondaryStatus = keyof typeof MESSAGES;

const STAGES = {
  retrying: "Insufficient capacity error from EC2 while launching instances, retrying!",
  preparing: "Preparing the instances for training",
};

const LONGEST_REASON = 1024;

/** What the control plane knows about one job. Times are epoch seconds, as on the wire. */
export class JobRecord {
  status: Status = "InProgress";
  stopCause?: StopCause;
  /** It waits for instances, which is not runtime. */
  isPending = false;
  warmPool?: { Status: "InUse" | "Available" | "Reused" | "Terminated"; ReusedByJob?: string };
  /** What AWS would not tell: fired faults, restarts and synced files. The control route serves these. */
  readonly hostEvents: HistoryEvent[] = [];
  readonly created: number;
  readonly tags: Map<string, string>;
  readonly #stop = new AbortController();
  readonly #transitions: { Status: SecondaryStatus; StartTime: number; EndTime?: number; StatusMessage: string }[] = [];
  readonly #metrics = new Map<string, { MetricName: string; Value: number; Timestamp: number }>();
  readonly #metricMatcher: MetricMatcher;
  readonly #warnings = new Set<string>();
  #failureReason?: string;

  constructor(
    readonly request: CreateRequest,
    readonly region: string,
    readonly arn: string,
    private readonly clock: Clock,
  ) {
    this.created = this.#now();
    this.#metricMatcher = new MetricMatcher(request.AlgorithmSpecification.MetricDefinitions);
    this.tags = new Map(request.Tags?.map(({ Key, Value }) => [Key, Value]));
    this.#append("Starting");
  }

  get name(): string {
    return this.request.TrainingJobName;
  }

  get stopRequested(): AbortSignal {
    return this.#stop.signal;
  }

  get isOver(): boolean {
    return this.status !== "InProgress" && this.status !== "Stopping";
  }

  get outputUri(): string {
    return joinUri(this.request.OutputDataConfig.S3OutputPath, this.name, "output");
  }

  enter(status: SecondaryStatus): void {
    if (this.status === "InProgress" && this.#transitions.at(-1)?.Status !== status) this.#append(status);
  }

  /** Changes the message of the status that the job is in. Only that tells a wait for instances from their preparation. */
  setStage(stage: keyof typeof STAGES): void {
    const last = this.#transitions.at(-1);
    if (!last || this.status !== "InProgress") return;
    last.StatusMessage = STAGES[stage];
    this.isPending = stage === "retrying";
  }

  /** Stays in its status for a while, unless it is stopped. */
  async linger(seconds = 0): Promise<void> {
    if (seconds > 0) await this.clock.sleep(seconds * 1000, this.stopRequested).catch(() => {});
  }

  stop(cause: StopCause): void {
    if (this.status !== "InProgress") return;
    this.#append("Stopping");
    this.status = "Stopping";
    this.stopCause = cause;
    this.#stop.abort();
  }

  end(failureReason?: string): void {
    const ownEnding = failureReason ? "Failed" : "Completed";
    this.status = this.stopCause ? "Stopped" : ownEnding;
    if (this.status === "Failed") this.#failureReason = failureReason?.slice(0, LONGEST_REASON);
    this.#append(this.stopCause ?? this.status);
  }

  /** None of what can be updated has an effect here, but it is described as it was given. */
  update(fields: Record<string, object | undefined>): void {
    for (const [name, value] of Object.entries(fields))
      this.request[name] = Array.isArray(value) ? value : { ...(this.request[name] as object), ...value };
  }

  note(event: EventBody): void {
    this.hostEvents.push({ at: this.clock.now(), ...event });
  }

  /** Tells the user, once, of something that would go differently on AWS. */
  warn(message: string): void {
    if (this.#warnings.has(message)) return;
    this.#warnings.add(message);
    this.note({ type: "warning", message });
    printProgress(`warning: ${this.name}: ${message}`);
  }

  matchMetrics(event: Shipped): void {
    for (const { name, value, isOnlyInPlainText } of this.#metricMatcher.matchesIn(event)) {
      this.#metrics.set(name, { MetricName: name, Value: value, Timestamp: this.#now() });
      if (isOnlyInPlainText)
        this.warn(
          `The pattern of the metric ${name} would not match on AWS, whose logs have #011 for a tab, #015 for a carriage return and #033 for an escape. Write those in the pattern, or end the value with ([0-9.e+-]+).`,
        );
    }
  }

  summary() {
    const last = this.#transitions.at(-1);
    return {
      TrainingJobName: this.name,
      TrainingJobArn: this.arn,
      TrainingJobStatus: this.status,
      SecondaryStatus: last?.Status,
      CreationTime: this.created,
      LastModifiedTime: last?.StartTime ?? this.created,
      TrainingEndTime: this.isOver && this.#trainingStart() ? last?.StartTime : undefined,
    };
  }

  description() {
    const { Tags: _listedElsewhere, ...request } = this.request;
    const summary = this.summary();
    const start = this.#trainingStart();
    const seconds = start && summary.TrainingEndTime && Math.ceil(summary.TrainingEndTime - start);
    const model = request.OutputDataConfig.CompressionType === "NONE" ? "model" : "model.tar.gz";
    return {
      ...request,
      ...summary,
      SecondaryStatusTransitions: this.#transitions,
      FailureReason: this.#failureReason,
      WarmPoolStatus: this.warmPool,
      FinalMetricDataList: this.#metrics.size > 0 ? [...this.#metrics.values()] : undefined,
      ModelArtifacts: this.isOver ? { S3ModelArtifacts: joinUri(this.outputUri, model) } : undefined,
      TrainingStartTime: start,
      TrainingTimeInSeconds: seconds,
      BillableTimeInSeconds: seconds,
    };
  }

  #trainingStart(): number | undefined {
    return this.#transitions.find(({ Status }) => Status === "Downloading")?.StartTime;
  }

  #append(Status: SecondaryStatus): void {
    const now = this.#now();
    const previous = this.#transitions.at(-1);
    if (previous) previous.EndTime = now;
    this.isPending = Status === "Pending";
    this.#transitions.push({
      Status,
      StartTime: now,
      EndTime: this.isOver ? now : undefined,
      StatusMessage: MESSAGES[Status],
    });
  }

  #now(): number {
    return this.clock.now() / 1000;
  }
}
