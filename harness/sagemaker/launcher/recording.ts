import { basename, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { printProgress } from "../../base/progress.ts";
import { mask, maskError } from "../../base/secrets.ts";
import { type EventBody, type EventOf, eventsOf, type HistoryEvent } from "../../history/events.ts";
import { HistoryWriter } from "../../history/history-file.ts";
import { makeNewFolder, markRemovable } from "../../hosts/old-evidence.ts";
import { type Fault, isJobFault, type JobFault } from "../../model/faults.ts";
import { joinUri } from "../../storage/locations.ts";
import { topLevelNames } from "../../storage/storage.ts";
import type { JobDescription } from "../aws/follow-job.ts";
import type { AwsRegion } from "../aws/region.ts";
import type { Backend } from "./backend.ts";
import { describeLastAttempt } from "./job-failure.ts";
import { JobFiles } from "./job-files.ts";
import { JobTimeoutError, type Run } from "./run.ts";
import { withStorageFaults } from "./storage-faults.ts";

export interface Watch {
  faults: Fault[];
  /** The user's pattern for reading the output. */
  metrics?: string;
  onEvent?: (event: HistoryEvent) => void;
  secrets: string[];
  /** Read the checkpoints, the model and the output that it ends with. */
  readsFiles?: boolean;
}

/** The last job of a run. */
export interface Ended {
  aws: AwsRegion;
  description: JobDescription;
}

/** One history across all the training jobs that a run takes: after a move or a stand-in interruption there are several. */
export class Recording {
  /** The faults of the job's hosts that are yet to fire. */
  readonly armed: JobFault[];
  readonly metrics?: string;
  lastStart?: EventOf<"attempt-started">;
  #attempts = 0;

  constructor(
    private readonly writer: HistoryWriter,
    { faults, metrics }: Watch,
  ) {
    this.metrics = metrics;
    this.armed = faults.filter(isJobFault);
  }

  warn(message: string): void {
    this.writer.record({ type: "warning", message });
    printProgress(`warning: ${message}`);
  }

  /** Returns the function that records one more job's events, whose attempts are numbered after those so far. */
  nextJob(): (event: EventBody & { at?: number }) => void {
    const before = this.#attempts;
    return (event) => {
      if (event.type === "fault-fired") {
        const index = this.armed.findIndex((fault) => isDeepStrictEqual(fault, event.fault));
        if (index >= 0) this.armed.splice(index, 1);
      }
      if (!("attempt" in event) || event.attempt === undefined) return this.writer.record(event);
      this.#attempts = Math.max(this.#attempts, before + event.attempt);
      const numbered = { at: Date.now(), ...event, attempt: before + event.attempt };
      if (numbered.type === "attempt-started") this.lastStart = numbered;
      this.writer.record(numbered);
    };
  }
}

/** Records the jobs that `work` runs, and returns them as one run. */
export async function recorded(
  name: string,
  backend: Backend,
  watch: Watch,
  work: (recording: Recording) => Promise<Ended>,
): Promise<Run> {
  // A name that the user gave may be that of an earlier job's folder, or of one of their own.
  const folder = makeNewFolder(join(backend.settings.evidenceDir, basename(name)));
  return recordedIn(folder, name, backend, watch, work).finally(() => markRemovable(folder));
}

async function recordedIn(
  folder: string,
  name: string,
  backend: Backend,
  watch: Watch,
  work: (recording: Recording) => Promise<Ended>,
): Promise<Run> {
  const secrets = [...backend.secrets, ...watch.secrets];
  const writer = new HistoryWriter(join(folder, "history.jsonl"), secrets, watch.onEvent);
  const recording = new Recording(writer, watch);
  let ended: Ended;
  const runJobs = async () => {
    const last = await withStorageFaults(watch.faults, backend, writer, () => work(recording));
    for (const event of await filesOf(last, watch.readsFiles ? recording.lastStart : undefined, backend))
      writer.record({ ...event, at: stoppedAt(last) ?? Date.now() });
    return last;
  };
  try {
    writer.record({ type: "run-started", name, faults: watch.faults, metrics: watch.metrics });
    ended = await (backend.cloud?.machineFaults.during(runJobs) ?? runJobs());
  } catch (error) {
    if (error instanceof JobTimeoutError) {
      error.message += `\n${describeLastAttempt(await writer.close())}`;
      Object.assign(error, { historyPath: writer.path });
    } else writer.abandon();
    throw maskError(error, secrets);
  }

  const { aws, description } = ended;
  const status = description.TrainingJobStatus as Run["status"];
  description.FailureReason &&= mask(description.FailureReason, secrets);
  writer.record({
    type: "run-ended",
    at: stoppedAt(ended) ?? Date.now(),
    status,
    reason: description.FailureReason ?? (status === "Stopped" ? description.SecondaryStatus : undefined),
  });

  const history = await writer.close();
  const metrics = Object.fromEntries(
    (description.FinalMetricDataList ?? []).map(({ MetricName, Value }) => [MetricName, Value]),
  );
  const logs = eventsOf(history, "output").map(({ line }) => line);
  const run = { name: description.TrainingJobName, region: aws.name, status, description, metrics, logs, history };
  // Not enumerable, so that printing a run prints no credentials.
  return Object.defineProperty(run, "clients", { value: aws.clients }) as Run;
}

/** By SageMaker's clock, as the output is, so that the time in which a stopped job printed nothing can be told. */
const stoppedAt = ({ description }: Ended) =>
  description.TrainingJobStatus === "Stopped" ? description.TrainingEndTime?.getTime() : undefined;

/** What the job left in S3. The files are read only if it completed, and if its last attempt's `start` is given. */
async function filesOf(
  { aws, description }: Ended,
  start: EventOf<"attempt-started"> | undefined,
  backend: Backend,
): Promise<EventBody[]> {
  const { CheckpointConfig, OutputDataConfig, TrainingJobName = "", TrainingJobStatus } = description;
  const checkpoints = CheckpointConfig?.S3Uri ? await aws.storage(CheckpointConfig.S3Uri) : undefined;
  // The job's role may be able to list what the caller cannot. The matcher then says that the evidence is missing.
  const names = checkpoints && (await topLevelNames(checkpoints).catch(() => undefined));
  const found: EventBody[] = names ? [{ type: "checkpoints-found", names }] : [];
  if (!start || TrainingJobStatus !== "Completed") return found;
  const files = new JobFiles(start, backend);
  const output = await aws.storage(joinUri(OutputDataConfig?.S3OutputPath ?? "", TrainingJobName, "output"));
  const saves = checkpoints && names?.length !== 0 ? await files.checkpoints(checkpoints) : [];
  return [...found, ...saves, ...(await files.uploads(output))];
}
