import {
  DescribeTrainingJobCommand,
  type DescribeTrainingJobResponse,
  StopTrainingJobCommand,
} from "@aws-sdk/client-sagemaker";
import { ignoring } from "../../base/errors.ts";
import { JobLogs, type LogLine } from "./job-logs.ts";
import type { AwsClients } from "./region.ts";
import { type Polling, retryingTransient } from "./transient-errors.ts";

export type JobDescription = DescribeTrainingJobResponse;

export interface Follower extends Required<Polling> {
  /** How long after it was printed a line may reach CloudWatch. */
  logLagMs: number;
  /** The pause between polls grows up to this, as a tenth of the time that the job has taken so far. */
  longestPollMs: number;
  onLine(line: LogLine): void;
  onDescription(description: JobDescription): Promise<void>;
}

export const isOver = ({ TrainingJobStatus: status }: JobDescription) =>
  status === "Completed" || status === "Failed" || status === "Stopped";

/** Streams a job's logs and statuses until it ends. Rejects with the signal's reason if that aborts first. */
export async function followJob(clients: AwsClients, name: string, follower: Follower): Promise<JobDescription> {
  const logs = new JobLogs(clients.logs, name, follower.signal);
  const readLogs = () => retryingTransient(() => logs.readNew(follower.onLine), follower);
  const { clock, pollMs, longestPollMs, signal } = follower;
  const startedAt = clock.now();
  for (;;) {
    const description = await retryingTransient(
      () => clients.sagemaker.send(new DescribeTrainingJobCommand({ TrainingJobName: name })),
      follower,
    );
    await follower.onDescription(description);
    await readLogs();
    if (isOver(description)) {
      // CloudWatch delivers the last lines after the job has ended.
      if (description.TrainingStartTime) await clock.sleep(follower.logLagMs, signal);
      await readLogs();
      return description;
    }
    await clock.sleep(Math.max(pollMs, Math.min((clock.now() - startedAt) / 10, longestPollMs)), signal);
  }
}

/** A job that has ended, or was never created, needs no stopping. */
export async function stopJob(
  { sagemaker }: Pick<AwsClients, "sagemaker">,
  name: string,
  { clock, pollMs }: Polling,
): Promise<void> {
  await retryingTransient(() => sagemaker.send(new StopTrainingJobCommand({ TrainingJobName: name })), {
    clock,
    pollMs,
  }).catch(ignoring("ValidationException", "ResourceNotFound"));
}
