import { join } from "node:path";
import { CreateTrainingJobCommand, type CreateTrainingJobRequest } from "@aws-sdk/client-sagemaker";
import { followJob, type JobDescription, stopJob } from "../aws/follow-job.ts";
import type { LogLine } from "../aws/job-logs.ts";
import type { ControlClient } from "../cloud/control.ts";
import { eventsOf, type HistoryEvent } from "../history/events.ts";
import { HistoryWriter } from "../history/history-file.ts";
import { readStepLine } from "../history/step-line.ts";
import type { Fault } from "../job/faults.ts";
import { mask, secretsIn } from "../job/secrets.ts";
import { topLevelNames } from "../storage/storage.ts";
import type { Run } from "./run.ts";
import type { Site, Venue } from "./site.ts";
import { withStorageFaults } from "./storage-faults.ts";

export interface Watch {
  faults: Fault[];
  signal: AbortSignal;
  onEvent?: (event: HistoryEvent) => void;
}

/** Creates the job and records it to its end. If that is cut short for any reason, the job is stopped. */
export async function runOnSageMaker(
  request: CreateTrainingJobRequest,
  site: Site,
  venue: Venue,
  { faults, signal, onEvent }: Watch,
): Promise<Run> {
  const [{ aws, control, pollMs }, { clock }] = [venue, site];
  const name = request.TrainingJobName as string;
  const secrets = [...site.secrets, ...secretsOf(request)];
  signal.throwIfAborted();
  if (faults.length > 0) await control?.arm(name, faults);
  const started = clock.now();
  await aws.clients.sagemaker.send(new CreateTrainingJobCommand(request));

  const writer = new HistoryWriter(join(site.settings.evidenceDir, name, "history.jsonl"), secrets, onEvent);
  let description: JobDescription;
  try {
    writer.record({ type: "run-started", at: started, name, faults });
    description = await withStorageFaults(faults, site, writer, () =>
      followJob(aws.clients, name, { clock, pollMs, signal, ...recorder(name, writer, control) }),
    );
    const checkpoints = request.CheckpointConfig?.S3Uri;
    // The job's role may be able to list what the caller cannot. The matcher then says that the evidence is missing.
    const names = checkpoints && (await topLevelNames(await aws.storage(checkpoints)).catch(() => undefined));
    if (names) writer.record({ type: "checkpoints-found", at: clock.now(), names });
  } catch (error) {
    await stopJob(aws.clients, name).finally(() => writer.close());
    throw error;
  }

  const status = description.TrainingJobStatus as Run["status"];
  description.FailureReason &&= mask(description.FailureReason, secrets);
  const reason = description.FailureReason ?? (status === "Stopped" ? description.SecondaryStatus : undefined);
  writer.record({ type: "run-ended", at: clock.now(), status, reason });
  const history = await writer.close();
  const metrics = Object.fromEntries(
    (description.FinalMetricDataList ?? []).map(({ MetricName, Value }) => [MetricName, Value]),
  );
  const logs = eventsOf(history, "output").map(({ line }) => line);
  const run = { name, region: aws.name, status, description, metrics, logs, history };
  // Not enumerable, so that printing a run prints no credentials.
  return Object.defineProperty(run, "clients", { value: aws.clients }) as Run;
}

function recorder(name: string, writer: HistoryWriter, control: ControlClient | undefined) {
  let transitions = 0;
  let hostEvents = 0;
  return {
    onLine({ line, ...place }: LogLine) {
      writer.record({ type: "output", ...place, line });
      const step = readStepLine(line);
      if (step) writer.record({ type: "step", ...place, ...step });
    },
    async onDescription({ SecondaryStatusTransitions: all = [] }: JobDescription) {
      const fromHosts = (await control?.hostEvents(name, hostEvents)) ?? [];
      const statuses = all.slice(transitions).map(({ Status = "", StatusMessage, StartTime }): HistoryEvent => {
        return { type: "status", at: StartTime?.getTime() ?? 0, status: Status, message: StatusMessage };
      });
      [transitions, hostEvents] = [all.length, hostEvents + fromHosts.length];
      for (const event of [...fromHosts, ...statuses].sort((a, b) => a.at - b.at)) writer.record(event);
    },
  };
}

function secretsOf({ Environment, HyperParameters }: CreateTrainingJobRequest): string[] {
  // A hyperparameter travels in JSON quotes, and the script prints it without them.
  return [...secretsIn(Environment), ...secretsIn(HyperParameters).map((value) => value.replace(/^"(.*)"$/s, "$1"))];
}
