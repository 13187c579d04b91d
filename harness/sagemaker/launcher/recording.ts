import { basename, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { printProgress } from "../../base/progress.ts";
import { mask, maskError } from "../../base/secrets.ts";
import { type EventBody, type EventOf, eventsOf, type HistoryEvent } from "../../history/events.ts";
import { HistoryWriter } from "../../history/history-file.ts";
import { makeNewFolder, markRemovable } from "../../hosts/old-evidence.ts";
import { type Fault, isJobFault, type JobFault } from "../../model/faults.ts";
import { topLevelNames } from "../../storage/storage.ts";
import type { JobDescription } from "../aws/follow-job.ts";
import type { AwsRegion } from "../aws/region.ts";
import type { Backend } from "./backend.ts";
import { describeLastAttempt } from "./job-failure.ts";
import { readLastSaves } from "./last-saves.ts";
import { JobTimeoutError, type Run } from "./run.ts";
import { withStorageFaults } from "./storage-faults.ts";

export interface Watch {
  faults: Fault[];
  /** The user's pattern for reading the output. */
  metrics?: string;
  onEvent?: (event: HistoryEvent) => void;
  secrets: string[];
  /** Read the checkpoints that it ends with, key by key. */
  readsSaves?: boolean;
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
  try {
    writer.record({ type: "run-started", name, faults: watch.faults, metrics: watch.metrics });
    ended = await withStorageFaults(watch.faults, backend, writer, () => work(recording));
  } catch (error) {
    if (error instanceof JobTimeoutError) error.message += `\n${describeLastAttempt(await writer.close())}`;
    else writer.abandon();
    throw maskError(error, secrets);
  }

  const { aws, description } = ended;
  const checkpoints = description.CheckpointConfig?.S3Uri;
  const storage = checkpoints && (await aws.storage(checkpoints));
  // The job's role may be able to list what the caller cannot. The matcher then says that the evidence is missing.
  const names = storage && (await topLevelNames(storage).catch(() => undefined));
  if (names) writer.record({ type: "checkpoints-found", names });
  const status = description.TrainingJobStatus as Run["status"];
  if (watch.readsSaves && storage && names?.length && recording.lastStart && status === "Completed")
    for (const event of await readLastSaves(storage, recording.lastStart, backend)) writer.record(event);
  description.FailureReason &&= mask(description.FailureReason, secrets);
  writer.record({
    type: "run-ended",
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
