import {
  AddTagsCommand,
  ListTagsCommand,
  paginateListTrainingJobs,
  type SageMakerClient,
  type Tag,
} from "@aws-sdk/client-sagemaker";
import { type Polling, retryingTransient } from "./transient-errors.ts";

const RUN = "spotcheck:run";
/** Epoch seconds. A live launcher keeps moving it on, so any machine can tell a live run's job from a dead one's. */
const LEASE = "spotcheck:alive-until";
/** New for each request, so that a job found after a lost reply is known to be this request's. */
export const REQUEST_TAG = "spotcheck:request";

const leaseTag = (untilMs: number): Tag => ({ Key: LEASE, Value: String(Math.ceil(untilMs / 1000)) });

export const ownershipTags = (runId: string, requestId: string, aliveUntilMs: number): Tag[] => [
  { Key: RUN, Value: runId },
  { Key: REQUEST_TAG, Value: requestId },
  leaseTag(aliveUntilMs),
];

export async function renewLease(client: SageMakerClient, arn: string, untilMs: number): Promise<void> {
  await client.send(new AddTagsCommand({ ResourceArn: arn, Tags: [leaseTag(untilMs)] }));
}

export async function tagsOf(
  client: SageMakerClient,
  arn: string | undefined,
): Promise<Map<string | undefined, string | undefined>> {
  const { Tags = [] } = await client.send(new ListTagsCommand({ ResourceArn: arn, MaxResults: 100 }));
  return new Map(Tags.map(({ Key, Value }) => [Key, Value]));
}

/** A running job that spotcheck started. */
export interface OwnJob {
  name: string;
  runId: string;
  /** In epoch milliseconds. Past it, the job's launcher counts as dead. */
  aliveUntil: number;
}

export async function ownRunningJobs(client: SageMakerClient, polling: Polling): Promise<OwnJob[]> {
  const running = await retryingTransient(async () => {
    const jobs = [];
    // The status filter runs after a page is cut, so without a time limit this would page through the account's history.
    const query = {
      StatusEquals: "InProgress" as const,
      MaxResults: 100,
      CreationTimeAfter: new Date(polling.clock.now() - 60 * 86_400_000),
    };
    for await (const page of paginateListTrainingJobs({ client }, query))
      jobs.push(...(page.TrainingJobSummaries ?? []));
    return jobs;
  }, polling);

  const own: OwnJob[] = [];
  for (const { TrainingJobName: name = "", TrainingJobArn } of running) {
    const tags = await retryingTransient(() => tagsOf(client, TrainingJobArn), polling);
    const runId = tags.get(RUN);
    if (runId !== undefined) own.push({ name, runId, aliveUntil: Number(tags.get(LEASE)) * 1000 });
  }
  return own;
}
