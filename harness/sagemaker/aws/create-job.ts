import {
  CreateTrainingJobCommand,
  type CreateTrainingJobRequest,
  DescribeTrainingJobCommand,
  type SageMakerClient,
} from "@aws-sdk/client-sagemaker";
import { ignoring, metadataOf } from "../../base/errors.ts";
import { REQUEST_TAG, tagsOf } from "./job-tags.ts";
import { type Polling, retryingTransient } from "./transient-errors.ts";

/**
 * Creates a job and returns its ARN. The API has no idempotency token, so after a lost reply the SDK's own retry is
 * refused for the job that it just made. Before any such failure is believed, the job is looked for.
 */
export async function createJob(
  client: SageMakerClient,
  request: CreateTrainingJobRequest,
  polling: Polling,
): Promise<string> {
  try {
    return (await client.send(new CreateTrainingJobCommand(request))).TrainingJobArn as string;
  } catch (error) {
    const { attempts = 1, httpStatusCode = 500 } = metadataOf(error) ?? { httpStatusCode: 400 };
    const mayHaveLanded = attempts > 1 || httpStatusCode >= 500;
    const arn = mayHaveLanded && (await retryingTransient(() => findOwnJob(client, request), polling));
    if (arn) return arn;
    throw error;
  }
}

async function findOwnJob(
  client: SageMakerClient,
  { TrainingJobName, Tags }: CreateTrainingJobRequest,
): Promise<string | undefined> {
  const job = await client
    .send(new DescribeTrainingJobCommand({ TrainingJobName }))
    .catch(ignoring("ValidationException", "ResourceNotFound"));
  const isOwn =
    job &&
    (await tagsOf(client, job.TrainingJobArn)).get(REQUEST_TAG) === Tags?.find(({ Key }) => Key === REQUEST_TAG)?.Value;
  return isOwn ? job.TrainingJobArn : undefined;
}
