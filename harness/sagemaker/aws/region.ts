import { CloudWatchLogsClient } from "@aws-sdk/client-cloudwatch-logs";
import { ECRClient } from "@aws-sdk/client-ecr";
import { GetRoleCommand, IAMClient } from "@aws-sdk/client-iam";
import {
  type BucketLocationConstraint,
  CreateBucketCommand,
  HeadBucketCommand,
  type S3Client,
} from "@aws-sdk/client-s3";
import { SageMakerClient } from "@aws-sdk/client-sagemaker";
import { GetCallerIdentityCommand, STSClient } from "@aws-sdk/client-sts";
import pLimit from "p-limit";
import { hasCode, InputError, ignoring, messageOf } from "../../base/errors.ts";
import { partitionOf } from "../../model/regions.ts";
import { openStorage } from "../../storage/open-storage.ts";
import { PartBuffers } from "../../storage/part-buffers.ts";
import { type Connection, clientConfig, s3Client } from "../../storage/s3-client.ts";
import type { Storage } from "../../storage/storage.ts";

export interface AwsClients {
  sagemaker: SageMakerClient;
  s3: S3Client;
  logs: CloudWatchLogsClient;
  sts: STSClient;
  ecr: ECRClient;
}

/** The caller's account in one region. */
export class AwsRegion {
  readonly clients: AwsClients;
  readonly account = remembered(
    async () => (await this.clients.sts.send(new GetCallerIdentityCommand())).Account as string,
  );
  /** `sagemaker-<region>-<account>`, created if it is missing. */
  readonly defaultBucket = remembered(async () => this.#ensureBucket(`sagemaker-${this.name}-${await this.account()}`));
  /** Runs the copies of image layers into this region. A part is in memory several times over, so few run at once. */
  readonly layerCopies = pLimit(2);
  readonly #partBuffers = new PartBuffers();
  readonly #iam: IAMClient;
  readonly #roles = new Map<string, () => Promise<string>>();
  readonly #warnings: string[] = [];

  constructor(
    readonly name: string,
    connection: Connection,
  ) {
    const regional = { ...connection, region: name };
    this.#iam = new IAMClient(clientConfig(regional));
    this.clients = {
      sagemaker: new SageMakerClient(clientConfig(regional)),
      s3: s3Client(regional),
      logs: new CloudWatchLogsClient(clientConfig(regional)),
      sts: new STSClient(clientConfig(regional)),
      ecr: new ECRClient(clientConfig(regional)),
    };
  }

  storage(uri: string): Promise<Storage> {
    return openStorage(uri, () => this.clients.s3, this.#partBuffers);
  }

  /** A role's ARN cannot be built from its name, since roles made in the console lie under a path. */
  roleArn(nameOrArn: string): Promise<string> {
    if (nameOrArn.startsWith("arn:")) return Promise.resolve(nameOrArn);
    if (nameOrArn.includes("/")) return this.#builtArn(nameOrArn);
    const lookUp = this.#roles.get(nameOrArn) ?? remembered(() => this.#lookUpRole(nameOrArn));
    this.#roles.set(nameOrArn, lookUp);
    return lookUp();
  }

  /** What has had to be guessed since the last call. */
  takeWarnings(): string[] {
    return this.#warnings.splice(0);
  }

  close(): void {
    for (const client of [...Object.values(this.clients), this.#iam]) client.destroy();
  }

  async #lookUpRole(RoleName: string): Promise<string> {
    try {
      return (await this.#iam.send(new GetRoleCommand({ RoleName }))).Role?.Arn as string;
    } catch (error) {
      if (hasCode(error, "NoSuchEntityException"))
        throw new InputError(
          `The account has no role named ${RoleName}. Give the job a \`role\`, or set SPOTCHECK_ROLE.`,
        );
      const arn = await this.#builtArn(RoleName);
      this.#warnings.push(
        `The role ${RoleName} could not be looked up (${messageOf(error)}), so it is taken to be ${arn}. That is wrong for a role made in the console. Allow iam:GetRole, or give the role's ARN.`,
      );
      return arn;
    }
  }

  async #builtArn(pathAndName: string): Promise<string> {
    return `arn:${partitionOf(this.name).name}:iam::${await this.account()}:role/${pathAndName.replace(/^\//, "")}`;
  }

  async #ensureBucket(Bucket: string): Promise<string> {
    const { s3 } = this.clients;
    try {
      await s3.send(new HeadBucketCommand({ Bucket, ExpectedBucketOwner: await this.account() }));
    } catch (error) {
      if (!hasCode(error, "NotFound", "NoSuchBucket")) throw error;
      const location =
        this.name === "us-east-1" ? undefined : { LocationConstraint: this.name as BucketLocationConstraint };
      await s3
        .send(new CreateBucketCommand({ Bucket, CreateBucketConfiguration: location }))
        .catch(ignoring("BucketAlreadyOwnedByYou", "OperationAborted"));
    }
    return Bucket;
  }
}

/** Asks once, but asks again after a failure. */
function remembered<T>(ask: () => Promise<T>): () => Promise<T> {
  let answer: Promise<T> | undefined;
  return () => {
    answer ??= ask().catch((error) => {
      answer = undefined;
      throw error;
    });
    return answer;
  };
}
