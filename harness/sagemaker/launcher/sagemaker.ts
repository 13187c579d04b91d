import { randomUUID } from "node:crypto";
import type { CreateTrainingJobRequest } from "@aws-sdk/client-sagemaker";
import { after } from "../../base/clock.ts";
import { doubling, retrying } from "../../base/retry.ts";
import type { HistoryEvent } from "../../history/events.ts";
import { JobProgress, miscounted } from "../../history/reader/job-progress.ts";
import type { JobFault } from "../../model/faults.ts";
import { listAll } from "../../storage/storage.ts";
import { createJob } from "../aws/create-job.ts";
import { followJob, isOver, type JobDescription, stopJob } from "../aws/follow-job.ts";
import type { LogLine } from "../aws/job-logs.ts";
import { ownershipTags, renewLease } from "../aws/job-tags.ts";
import { isThrottling, isTransient, type Polling } from "../aws/transient-errors.ts";
import { requestWarnings, unmatchedMetrics } from "../contract/request-warnings.ts";
import type { Backend, RegionAccess } from "./backend.ts";
import { HOST_FAILURE_STOOD_IN, requireStandIns } from "./faults-on-aws.ts";
import type { Ended, Recording } from "./recording.ts";
import { JobTimeoutError } from "./run.ts";
import { noteJob } from "./started-jobs.ts";
import { isWaiting, lackedCapacity, NoCapacityError } from "./unavailable.ts";

export interface JobContext {
  backend: Backend;
  access: RegionAccess;
  recording: Recording;
  timeoutSeconds: number;
  signal: AbortSignal;
  /** Set where a throttled create is better tried in another region. */
  hasOtherRegions?: boolean;
}

const RETRIES_WHEN_THROTTLED = 6;

/**
 * Runs a job to its end, or throws `NoCapacityError`. AWS cannot be asked to interrupt a job, so there a fault
 * stops it and starts another on its checkpoints.
 */
export async function runOnSageMaker(request: CreateTrainingJobRequest, context: JobContext): Promise<Ended> {
  const { access, recording } = context;
  if (!access.control) requireStandIns(recording.armed, request);
  // The local cloud gives these itself, so that other launchers get them too.
  const warnings = [...access.aws.takeWarnings(), ...(access.control ? [] : requestWarnings(request))];
  for (const message of warnings) recording.warn(message);
  for (let restarts = 0; ; restarts++) {
    const TrainingJobName =
      restarts === 0
        ? request.TrainingJobName
        : `${request.TrainingJobName?.slice(-59).replace(/^-+/, "")}-r${restarts}`;
    // Once a job has run here, moving on would leave its work behind.
    const hasOtherRegions = context.hasOtherRegions && restarts === 0;
    const job = new WatchedJob({ ...request, TrainingJobName }, { ...context, hasOtherRegions });
    const description = await job.run();
    if (job.wasInterrupted) continue;
    if (!access.control && description.TrainingJobStatus === "Completed")
      for (const message of unmatchedMetrics(description)) recording.warn(message);
    return { aws: access.aws, description };
  }
}

/** One training job, from its creation to its end. If the watch is cut short for any reason, the job is stopped. */
class WatchedJob {
  wasInterrupted = false;
  readonly #name: string;
  readonly #record: ReturnType<Recording["nextJob"]>;
  readonly #polling: Polling;
  readonly #progress: JobProgress;
  #seen = { transitions: 0, hostEvents: 0 };
  /** Only a job on AWS has one. The local cloud's jobs end with the process that runs it. */
  #note?: ReturnType<typeof noteJob>;
  #leaseRenewedAt: number;
  #waitingSince?: number;
  #trainingSince?: number;
  /** Why this side stopped the job. */
  #stoppedFor?: JobFault | "capacity";

  constructor(
    private readonly request: CreateTrainingJobRequest,
    private readonly context: JobContext,
  ) {
    this.#name = request.TrainingJobName as string;
    this.#progress = new JobProgress(context.recording.metrics);
    this.#record = context.recording.nextJob();
    this.#polling = { clock: context.backend.clock, pollMs: context.access.pollMs };
    this.#leaseRenewedAt = context.backend.clock.now();
  }

  async run(): Promise<JobDescription> {
    const { backend, access, recording, timeoutSeconds } = this.context;
    const { clients } = access.aws;
    this.context.signal.throwIfAborted();
    if (recording.armed.length > 0) await access.control?.arm(this.#name, recording.armed, recording.metrics);
    const restoredFiles = access.control ? undefined : await this.#countCheckpoints();

    const timeout = new AbortController();
    const late = `${this.#name} did not end within ${timeoutSeconds} s, and was told to stop. Raise timeoutSeconds if it needs longer. Under vitest, the test's own timeout caps that.`;
    const cancelTimeout = after(backend.clock, timeoutSeconds * 1000, () => timeout.abort(new JobTimeoutError(late)));
    try {
      await this.#create();
      const description = await followJob(clients, this.#name, {
        ...this.#polling,
        logLagMs: access.logLagMs,
        longestPollMs: access.longestPollMs,
        signal: AbortSignal.any([this.context.signal, timeout.signal]),
        onLine: (line) => this.#onLine(line),
        onDescription: (latest) => {
          // Only its last lines are still waited for.
          if (isOver(latest)) cancelTimeout();
          return this.#onDescription(latest, restoredFiles);
        },
      }).catch(async (error) => {
        await stopJob(clients, this.#name, this.#polling);
        this.#note?.forget();
        throw error;
      });
      this.#note?.forget();
      return this.#conclude(description);
    } finally {
      cancelTimeout();
    }
  }

  #create(): Promise<void> {
    const { backend, access, signal, hasOtherRegions } = this.context;
    const { runId } = backend.settings;
    const create = async () => {
      const requestId = randomUUID();
      const Tags = [...(this.request.Tags ?? []), ...ownershipTags(runId, requestId, this.#leaseEnd())];
      signal.throwIfAborted();
      if (!access.control) this.#note = noteJob({ region: access.aws.name, name: this.#name, runId, requestId });
      await createJob(access.aws.clients.sagemaker, { ...this.request, Tags }, this.#polling).catch((error) => {
        // With no answer, the job may exist.
        if (isThrottling(error) || !isTransient(error)) this.#note?.forget();
        throw error;
      });
      this.#note?.created();
    };
    return retrying(create, {
      retries: hasOtherRegions ? 0 : RETRIES_WHEN_THROTTLED,
      when: isThrottling,
      pauseMs: doubling(access.pollMs),
      clock: backend.clock,
      signal,
    });
  }

  #conclude(description: JobDescription): JobDescription {
    const cause = description.TrainingJobStatus === "Stopped" ? this.#stoppedFor : undefined;
    const waited =
      cause === "capacity"
        ? `It waited over ${this.context.backend.settings.pendingSeconds} s for instances, and was stopped.`
        : undefined;
    const shortage = waited ?? lackedCapacity(description);
    if (shortage) throw new NoCapacityError(`${this.#name}: ${shortage}`);
    if (typeof cause === "object") {
      this.wasInterrupted = true;
      const { position } = this.#progress;
      this.#record({ type: "fault-fired", attempt: 1, fault: cause, ...position });
      const warnings = [miscounted(cause, position), cause.kind === "host-failure" && HOST_FAILURE_STOOD_IN];
      for (const message of warnings) if (message) this.context.recording.warn(message);
    }
    return description;
  }

  #onLine({ line, ...place }: LogLine): void {
    this.#record({ type: "output", ...place, line });
    for (const step of this.#progress.read(`${place.attempt} ${place.host}`, line))
      this.#record({ type: "step", ...place, ...step });
  }

  async #onDescription(description: JobDescription, restoredFiles: number | undefined): Promise<void> {
    const { backend, access } = this.context;
    const now = backend.clock.now();
    await this.#recordNews(description);
    if (description.SecondaryStatus === "Training" && this.#trainingSince === undefined) {
      this.#trainingSince = now;
      const at = description.TrainingStartTime?.getTime();
      if (restoredFiles !== undefined)
        this.#record({ type: "attempt-started", at: at ?? Date.now(), attempt: 1, hosts: [], restoredFiles });
    }
    if (description.TrainingJobStatus !== "InProgress") return;

    if (now - this.#leaseRenewedAt > (backend.settings.leaseSeconds * 1000) / 5) {
      this.#leaseRenewedAt = now;
      // The lease outlasts several failed renewals.
      await renewLease(access.aws.clients.sagemaker, description.TrainingJobArn as string, this.#leaseEnd()).catch(
        () => {},
      );
    }
    this.#waitingSince = isWaiting(
      description.SecondaryStatusTransitions?.at(-1),
      this.request.EnableManagedSpotTraining,
    )
      ? (this.#waitingSince ?? now)
      : undefined;
    const isStuck = now - (this.#waitingSince ?? now) > backend.settings.pendingSeconds * 1000;
    this.#stoppedFor ??= isStuck ? "capacity" : this.#dueFault(now);
    if (this.#stoppedFor) await stopJob(access.aws.clients, this.#name, this.#polling);
  }

  #dueFault(now: number): JobFault | undefined {
    if (this.context.access.control || this.#trainingSince === undefined) return undefined;
    const seconds = (now - this.#trainingSince) / 1000;
    return this.context.recording.armed.find(
      (fault) => this.#progress.hasReached(fault) || seconds >= (fault.afterSeconds ?? Infinity),
    );
  }

  async #recordNews({ SecondaryStatusTransitions: all = [] }: JobDescription): Promise<void> {
    const fromHosts = (await this.context.access.control?.hostEvents(this.#name, this.#seen.hostEvents)) ?? [];
    const statuses = all
      .slice(this.#seen.transitions)
      .map(({ Status = "", StatusMessage, StartTime }): HistoryEvent => {
        return { type: "status", at: StartTime?.getTime() ?? 0, status: Status, message: StatusMessage };
      });
    this.#seen.transitions = all.length;
    this.#seen.hostEvents += fromHosts.length;
    for (const event of [...fromHosts, ...statuses].sort((a, b) => a.at - b.at)) this.#record(event);
  }

  async #countCheckpoints(): Promise<number | undefined> {
    const uri = this.request.CheckpointConfig?.S3Uri;
    if (!uri) return 0;
    const storage = await this.context.access.aws.storage(uri);
    const objects = await listAll(storage).catch(() => undefined);
    return objects?.length;
  }

  #leaseEnd(): number {
    // Another process reads it by its own clock.
    return Date.now() + this.context.backend.settings.leaseSeconds * 1000;
  }
}
