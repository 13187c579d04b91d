import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { BatchGetImageCommand } from "@aws-sdk/client-ecr";
import { messageOf } from "../base/errors.ts";
import { parseEcrUri } from "../model/ecr-uri.ts";
import { AwsRegion } from "../sagemaker/aws/region.ts";
import { parseS3Uri } from "../storage/locations.ts";
import { holdsAny } from "../storage/storage.ts";
import type { JobFields } from "./schema.ts";

/** The SDK's own chain, seen through a job's variables where those differ from this process's. */
export function awsFor(
  env: NodeJS.ProcessEnv,
  region = env.AWS_REGION || env.AWS_DEFAULT_REGION || "us-east-1",
): AwsRegion {
  const own = (name: string) => (env[name] === process.env[name] ? undefined : env[name]);
  const accessKeyId = own("AWS_ACCESS_KEY_ID");
  const credentials = accessKeyId
    ? { accessKeyId, secretAccessKey: env.AWS_SECRET_ACCESS_KEY ?? "", sessionToken: own("AWS_SESSION_TOKEN") }
    : undefined;
  return new AwsRegion(region, { credentials, profile: own("AWS_PROFILE"), endpoint: own("AWS_ENDPOINT_URL") });
}

/** What is missing for S3 uploads and for SageMaker. */
export async function checkAws(
  buckets: string[],
  sagemaker: JobFields["sagemaker"],
  env: NodeJS.ProcessEnv,
  cwd: string,
): Promise<string[]> {
  const aws = awsFor(env);
  const missing = sagemaker ? checkFields(sagemaker, env, cwd) : [];
  const attempt = (problem: string, check: () => Promise<unknown>) =>
    check().then(
      () => true,
      (error) => !missing.push(`${problem} (${messageOf(error)})`),
    );
  try {
    if (
      !(await attempt(
        "There are no AWS credentials. Run `aws configure` or `aws sso login`, or set AWS_ACCESS_KEY_ID.",
        () => aws.clients.s3.config.credentials(),
      ))
    )
      return missing;
    for (const uri of buckets)
      await attempt(`${uri} cannot be written. Create the bucket, or get s3:PutObject on it.`, () =>
        tryWrite(aws, uri),
      );
    for (const uri of sagemaker?.data.filter(isS3) ?? [])
      await attempt(`There is no data at ${uri}. Upload it, or correct the URI.`, () => tryRead(aws, uri));
    if (env.SPOTCHECK_IMAGE && sagemaker)
      await attempt(`The image ${env.SPOTCHECK_IMAGE} cannot be found. Push it, or correct its name.`, () =>
        tryImage(env),
      );
    return missing;
  } finally {
    aws.close();
  }
}

const isS3 = (uri: string) => /^s3:\/\//i.test(uri);

function checkFields({ data }: NonNullable<JobFields["sagemaker"]>, env: NodeJS.ProcessEnv, cwd: string): string[] {
  const regions = env.SPOTCHECK_REGIONS?.split(/[\s,]+/).filter(Boolean) ?? [];
  const hasRole = /^(arn:aws[a-z-]*:iam::\d{12}:role\/[\w+=,.@/-]+|[\w+=,.@-]{1,64})$/.test(env.SPOTCHECK_ROLE ?? "");
  return [
    ...(hasRole ? [] : ["SageMaker needs a role's name or ARN. Set sagemaker.role or SPOTCHECK_ROLE."]),
    ...(env.SPOTCHECK_IMAGE ? [] : ["SageMaker needs an image. Set sagemaker.image or SPOTCHECK_IMAGE."]),
    ...(regions.length > 0 ? [] : ["SageMaker needs a region. Set sagemaker.regions or SPOTCHECK_REGIONS."]),
    ...regions
      .filter((region) => !/^[a-z]{2,4}(-[a-z]+)+-\d+$/.test(region))
      .map((region) => `${region} is not a region. They look like us-west-2.`),
    ...data
      .filter((path) => !isS3(path) && !existsSync(resolve(cwd, path)))
      .map((path) => `There is no data at ${resolve(cwd, path)}. Fetch it, or correct the path.`),
  ];
}

async function tryWrite(aws: AwsRegion, uri: string): Promise<void> {
  const storage = await aws.storage(uri);
  const key = `.spotcheck-preflight-${randomUUID()}`;
  await storage.write(key, "");
  // Uploading needs no right to delete.
  await storage.delete([key]).catch(() => {});
}

async function tryRead(aws: AwsRegion, uri: string): Promise<void> {
  const { bucket, key } = parseS3Uri(uri);
  const storage = await aws.storage(`s3://${bucket}`);
  if (!(await holdsAny(storage, key))) throw new Error("no object has that prefix");
}

async function tryImage(env: NodeJS.ProcessEnv): Promise<void> {
  const image = parseEcrUri(env.SPOTCHECK_IMAGE ?? "");
  if (!image) return;
  const home = awsFor(env, image.region);
  const query = {
    registryId: image.account,
    repositoryName: image.repository,
    imageIds: [{ imageTag: image.tag, imageDigest: image.digest }],
  };
  const { failures } = await home.clients.ecr.send(new BatchGetImageCommand(query)).finally(() => home.close());
  if (failures?.[0]?.failureCode === "ImageNotFound") throw new Error("its repository has no such tag");
}
