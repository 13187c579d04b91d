import { join } from "node:path";
import { CreateTrainingJobCommand, type CreateTrainingJobRequest } from "@aws-sdk/client-sagemaker";
import { followJob, type JobDescription, stopJob } from "../aws/follow-job.ts";
import type { LogLine } from "../aws/job-logs.ts";
import type { AwsRegion } from "../aws/region.ts";
import type { ControlClient } from "../cloud/control.ts";
import { eventsOf, type HistoryEvent } from "../history/events.ts";
import { HistoryWriter } from "../history/history-file.ts";
import { readStepLine } from "../history/step-line.ts";
import type { Fault } from "../job/faults.ts";
import { mask, secretsIn } from "../job/secrets.ts";
import type { Clock } from "../settings/clock.ts";
import type { Run } from "./run.ts";

/** A region to run jobs in, on AWS or in the local cloud. */
export interface Venue {
  aws: AwsRegion;
  /** Only the local cloud has one. */
  control?: ControlClient;
  clock: Clock;
  pollMs: number;
  evidenceDir: string;
  secrets: string[];
}

export interface Watch {
  faults: Fault[];
  signal: AbortSignal;
  onEvent?: (event: HistoryEvent) => void;
}

/** Creates the job and records it to its end. If that is cut short for any reason, the job is stopped. */
export async function runOnSageMaker(
  request: CreateTrainingJobRequest,
  venue: Venue,
  { faults, signal, onEvent }: Watch,
): Promise<Run> {
  const { aws, control, clock, pollMs } = venue;
  const name = request.TrainingJobName as string;
  const secrets = [...venue.secrets, ...secretsOf(request)];
  signal.throwIfAborted();
  await control?.arm(name, faults);
  const started = clock.now();
  await aws.clients.sagemaker.send(new CreateTrainingJobCommand(request));

  const writer = new HistoryWriter(join(venue.evidenceDir, name, "history.jsonl"), secrets, onEvent);
  let description: JobDescription;
  try {
    writer.record({ type: "run-started", at: started, name, faults });
    description = await followJob(aws.clients, name, { clock, pollMs, signal, ...recorder(name, writer, control) });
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
