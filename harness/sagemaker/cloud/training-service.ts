import { z } from "zod";
import { messageOf } from "../../base/errors.ts";
import { parseEcrUri } from "../../model/ecr-uri.ts";
import { partitionOf } from "../../model/regions.ts";
import { imageProblem, requestWarnings } from "../contract/request-warnings.ts";
import { ApiError, invalid } from "./api-error.ts";
import { hasObjects } from "./channels.ts";
import { integer, list, oneOf, parseRequest, text } from "./constraints.ts";
import {
  type ChannelRequest,
  type CreateRequest,
  jobName,
  keepAliveSeconds,
  MOST_TAGS,
  parseCreateRequest,
  tags,
} from "./create-request.ts";
import type { ArmedFaults } from "./fault-trigger.ts";
import { JobRecord } from "./job-record.ts";
import type { Operations } from "./json-service.ts";
import type { Platform } from "./platform.ts";
import { runJob } from "./run-job.ts";

const named = z.object({ TrainingJobName: jobName });

const updating = named.extend({
  ProfilerConfig: z.looseObject({}).optional(),
  ProfilerRuleConfigurations: list(z.looseObject({}), 0, 20).optional(),
  RemoteDebugConfig: z.looseObject({}).optional(),
  ResourceConfig: z.object({ KeepAlivePeriodInSeconds: keepAliveSeconds }).optional(),
});

const tagging = z.object({ ResourceArn: text(1, 256), Tags: tags });

const listing = z.object({
  MaxResults: integer(1, 100).default(10),
  NextToken: text(1, 8192, "\\d+").default("0"),
  NameContains: text(0, 63, "[a-zA-Z0-9\\-]+").default(""),
  StatusEquals: oneOf("InProgress", "Completed", "Failed", "Stopping", "Stopped", "Deleting").optional(),
  CreationTimeAfter: z.number().default(0),
  CreationTimeBefore: z.number().default(Infinity),
  LastModifiedTimeAfter: z.number().default(0),
  LastModifiedTimeBefore: z.number().default(Infinity),
  SortBy: oneOf("Name", "CreationTime", "Status").default("CreationTime"),
  SortOrder: oneOf("Ascending", "Descending").default("Descending"),
});

/** SageMaker's training operations. Jobs belong to a region, and keep their names after they end. */
export class TrainingService {
  readonly #jobs = new Map<string, JobRecord>();
  readonly #armed = new Map<string, ArmedFaults>();
  readonly #running = new Set<Promise<void>>();

  constructor(private readonly platform: Platform) {}

  readonly operations: Operations = {
    CreateTrainingJob: (body, region) => this.#create(parseCreateRequest(body), region),
    DescribeTrainingJob: (body, region) => this.#named(body, region).description(),
    StopTrainingJob: (body, region) => {
      const job = this.#named(body, region);
      if (job.isOver) throw invalid(`The request was rejected because the training job is in status ${job.status}.`);
      job.stop("Stopped");
      return {};
    },
    UpdateTrainingJob: (body, region) => {
      const { TrainingJobName, ...fields } = parseRequest(updating, body);
      const job = this.find(region, TrainingJobName);
      // A warm pool outlasts its job, and this is how it is let go.
      if (job.isOver && Object.keys(fields).some((field) => field !== "ResourceConfig"))
        throw invalid(`The request was rejected because the training job is in status ${job.status}.`);
      job.update(fields);
      if (fields.ResourceConfig) this.platform.warmPools.renew(job);
      return { TrainingJobArn: job.arn };
    },
    ListTags: (body) => ({
      Tags: [...this.#withArn(parseRequest(tagging, body).ResourceArn).tags].map(([Key, Value]) => ({ Key, Value })),
    }),
    AddTags: (body) => {
      const { ResourceArn, Tags = [] } = parseRequest(tagging, body);
      const own = this.#withArn(ResourceArn).tags;
      if (new Set([...own.keys(), ...Tags.map(({ Key }) => Key)]).size > MOST_TAGS)
        throw invalid(`A resource can have at most ${MOST_TAGS} tags.`);
      for (const { Key, Value } of Tags) own.set(Key, Value);
      return { Tags };
    },
    ListTrainingJobs: (body, region) => this.#list(parseRequest(listing, body), region),
  };

  /** Faults are armed before the job is created, so that none can be missed. */
  arm(region: string, name: string, armed: ArmedFaults): void {
    this.#armed.set(this.#arn(region, name), armed);
  }

  /** In order of creation. */
  get jobs(): JobRecord[] {
    return [...this.#jobs.values()];
  }

  find(region: string, name: string): JobRecord {
    return this.#withArn(this.#arn(region, name));
  }

  #withArn(arn: string): JobRecord {
    const job = this.#jobs.get(arn);
    if (!job) throw invalid("Requested resource not found.");
    return job;
  }

  async stopAll(): Promise<void> {
    for (const job of this.#jobs.values()) job.stop("Stopped");
    await Promise.all(this.#running);
  }

  async #create(request: CreateRequest, region: string) {
    this.platform.scenarioPlayer.checkDebugger(request);
    this.#checkRegions(request, region);
    await this.#checkInputs(request);
    this.platform.closing.throwIfAborted();
    const arn = this.#arn(region, request.TrainingJobName);
    if (this.#jobs.has(arn)) {
      const rule = "Training job names must be unique within an AWS account and region";
      throw new ApiError("ResourceInUse", `${rule}, and a training job with this name already exists (${arn})`);
    }
    this.platform.scenarioPlayer.checkQuotas(
      { request, region },
      [...this.#jobs.values()].filter((job) => !job.isOver),
    );
    const job = new JobRecord(request, region, arn, this.platform.clock);
    this.#jobs.set(arn, job);
    const refusal = imageProblem(request.AlgorithmSpecification);
    if (refusal) job.warn(`AWS would refuse this job. ${refusal}`);
    for (const warning of requestWarnings(request)) job.warn(warning);
    const { faults: armed = [], metrics } = this.#armed.get(arn) ?? {};
    const faults = [...armed, ...this.platform.scenarioPlayer.faultsOf(job)];
    const running = runJob(job, { faults, metrics }, this.platform).finally(() => this.#running.delete(running));
    this.#running.add(running);
    this.#armed.delete(arn);
    return { TrainingJobArn: arn };
  }

  #checkRegions(
    { AlgorithmSpecification, InputDataConfig = [], OutputDataConfig, CheckpointConfig }: CreateRequest,
    region: string,
  ): void {
    const image = imageOf(AlgorithmSpecification.TrainingImage);
    if (image && image.region !== region) {
      throw invalid(
        `Invalid image URI ${AlgorithmSpecification.TrainingImage}. Please provide a valid Amazon ECR image in the region ${region}.`,
      );
    }
    if (image && this.platform.registry.lacks(image))
      throw invalid(`Cannot find the requested image: ${AlgorithmSpecification.TrainingImage}.`);
    for (const uri of [...urisOf(InputDataConfig), OutputDataConfig.S3OutputPath, CheckpointConfig?.S3Uri ?? ""]) {
      const bucket = uri.split("/")[2] ?? "";
      const home = this.platform.regionOfBucket(bucket) ?? region;
      if (home !== region)
        throw invalid(`The bucket ${bucket} is in ${home}. It must be in the job's region, ${region}.`);
    }
  }

  async #checkInputs({ InputDataConfig = [] }: CreateRequest): Promise<void> {
    for (const uri of urisOf(InputDataConfig)) {
      const missing = `No S3 objects found under S3 URL "${uri}" given in input data source.`;
      const found = await hasObjects(uri, this.platform).catch((error) =>
        Promise.reject(invalid(`${missing} ${messageOf(error)}`)),
      );
      if (!found) throw invalid(`${missing} Check that the data was uploaded, and that the prefix is spelled right.`);
    }
  }

  #list(query: z.output<typeof listing>, region: string) {
    const field = ({ Name: "TrainingJobName", CreationTime: "CreationTime", Status: "TrainingJobStatus" } as const)[
      query.SortBy
    ];
    const matches = [...this.#jobs.values()]
      .filter((job) => job.region === region && job.name.includes(query.NameContains))
      .map((job) => job.summary())
      .filter(({ CreationTime }) => CreationTime > query.CreationTimeAfter && CreationTime < query.CreationTimeBefore)
      .filter(
        ({ LastModifiedTime }) =>
          LastModifiedTime > query.LastModifiedTimeAfter && LastModifiedTime < query.LastModifiedTimeBefore,
      )
      .sort((a, b) => Number(a[field] > b[field]) - Number(a[field] < b[field]));
    if (query.SortOrder === "Descending") matches.reverse();
    const start = Number(query.NextToken);
    const end = start + query.MaxResults;
    // As on AWS, the status filter runs after the page is cut, so an empty page can carry a token.
    const page = matches
      .slice(start, end)
      .filter((job) => job.TrainingJobStatus === (query.StatusEquals ?? job.TrainingJobStatus));
    return { TrainingJobSummaries: page, NextToken: end < matches.length ? String(end) : undefined };
  }

  #named(body: unknown, region: string): JobRecord {
    return this.find(region, parseRequest(named, body).TrainingJobName);
  }

  #arn(region: string, name: string): string {
    return `arn:${partitionOf(region).name}:sagemaker:${region}:${this.platform.account}:training-job/${name}`;
  }
}

const urisOf = (channels: ChannelRequest[]) =>
  channels.flatMap(({ DataSource }) => DataSource.S3DataSource?.S3Uri ?? []);

function imageOf(uri: string) {
  try {
    return parseEcrUri(uri);
  } catch (error) {
    throw invalid(messageOf(error));
  }
}
