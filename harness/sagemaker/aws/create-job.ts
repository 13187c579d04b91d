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
    const requestId = request.Tags?.find(({ Key }) => Key === REQUEST_TAG)?.Value;
    const arn = mayHaveLanded && (await findOwnJob(client, request.TrainingJobName, requestId, polling));
    if (arn) return arn;
    throw error;
  }
}

/** The ARN of the job of this name, if there is one and this request made it. */
export function findOwnJob(
  client: SageMakerClient,
  TrainingJobName: string | undefined,
  requestId: string | undefined,
  polling: Polling,
): Promise<string | undefined> {
  return retryingTransient(async () => {
    const job = await client
      .send(new DescribeTrainingJobCommand({ TrainingJobName }))
      .catch(ignoring("ValidationException", "ResourceNotFound"));
    const isOwn = job && (await tagsOf(client, job.TrainingJobArn)).get(REQUEST_TAG) === requestId;
    return isOwn ? job.TrainingJobArn : undefined;
  }, polling);
}
