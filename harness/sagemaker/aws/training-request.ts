import type { Channel as AwsChannel, CreateTrainingJobRequest, TrainingInstanceType } from "@aws-sdk/client-sagemaker";
import type { Channel, RequestFields, TrainingJob } from "../../model/training-job.ts";
import type { SubmittedCode } from "./uploads.ts";

/** What is known only when a job is about to be launched. */
export interface Launch {
  name: string;
  region: string;
  image: string;
  roleArn: string;
  instanceType: string;
  code: SubmittedCode;
  inputs: Record<string, Channel>;
  outputUri: string;
  checkpointUri?: string;
}

const DAY = 86_400;

/** They have no profiler either. */
const REGIONS_WITHOUT_DEBUGGER = `us-iso-east-1 us-isob-east-1 us-gov-east-1 ap-south-2 ap-southeast-3 ap-southeast-4
  eu-south-2 eu-central-2 me-central-1`.split(/\s+/);

/** The request that the SageMaker Python SDK's framework estimators send for the same job. */
export function trainingRequest(job: TrainingJob, launch: Launch): CreateTrainingJobRequest {
  const { name, code, outputUri, checkpointUri } = launch;
  const maxRun = job.maxRunSeconds ?? DAY;
  const hyperparameters = {
    ...job.hyperparameters,
    sagemaker_submit_directory: code.uri,
    sagemaker_program: code.program,
    sagemaker_container_log_level: 20,
    sagemaker_job_name: name,
    sagemaker_region: launch.region,
    ...distributionParameters(job, job.instanceGroups ? undefined : launch.instanceType),
  };
  const encoded = Object.entries(hyperparameters).flatMap(([key, value]) =>
    value === undefined ? [] : [[key, JSON.stringify(value)]],
  );
  const groups = job.instanceGroups?.map((group) => ({
    InstanceGroupName: group.name,
    InstanceType: group.instanceType as TrainingInstanceType,
    InstanceCount: group.instanceCount,
  }));
  const uniform = { InstanceCount: job.instanceCount ?? 1, InstanceType: launch.instanceType as TrainingInstanceType };

  const request: CreateTrainingJobRequest = {
    TrainingJobName: name,
    RoleArn: launch.roleArn,
    AlgorithmSpecification: {
      TrainingInputMode: "File",
      TrainingImage: launch.image,
      MetricDefinitions: unlessEmpty(Object.entries(job.metricDefinitions).map(([Name, Regex]) => ({ Name, Regex }))),
    },
    HyperParameters: Object.fromEntries(encoded),
    Environment: unlessEmpty(job.environment),
    InputDataConfig: unlessEmpty(Object.entries(launch.inputs).map(channelRequest)),
    OutputDataConfig: { S3OutputPath: outputUri },
    ResourceConfig: { VolumeSizeInGB: 30, ...(groups ? { InstanceGroups: groups } : uniform) },
    StoppingCondition: {
      MaxRuntimeInSeconds: maxRun,
      MaxWaitTimeInSeconds: job.maxWaitSeconds ?? (job.spot ? 2 * maxRun : undefined),
    },
    EnableManagedSpotTraining: job.spot || undefined,
    CheckpointConfig: checkpointUri ? { S3Uri: checkpointUri } : undefined,
    ...debuggingFields(job, launch),
  };
  return withFields(request, job.request);
}

function debuggingFields(
  job: TrainingJob,
  { region, outputUri, checkpointUri }: Launch,
): Partial<CreateTrainingJobRequest> {
  if (REGIONS_WITHOUT_DEBUGGER.includes(region)) return { ProfilerConfig: { DisableProfiler: true } };
  const ProfilerConfig = { S3OutputPath: outputUri, DisableProfiler: false };
  const hosts = job.instanceGroups?.reduce((sum, group) => sum + group.instanceCount, 0) ?? job.instanceCount ?? 1;
  // The debugger does not support a distributed job with checkpoints.
  if (checkpointUri && (hosts > 1 || job.distribution)) return { ProfilerConfig };
  return { ProfilerConfig, DebugHookConfig: { S3OutputPath: outputUri, CollectionConfigurations: [] } };
}

export function withFields(request: CreateTrainingJobRequest, fields: RequestFields): CreateTrainingJobRequest {
  const merged: Record<string, unknown> = { ...request };
  for (const [field, value] of Object.entries(fields)) {
    const isObject = typeof value === "object" && value !== null && !Array.isArray(value);
    merged[field] = isObject ? { ...(merged[field] as object), ...value } : value;
  }
  return merged as unknown as CreateTrainingJobRequest;
}

function distributionParameters(
  { distribution }: TrainingJob,
  instanceType: string | undefined,
): Record<string, unknown> {
  if (!distribution) return {};
  const { type, processesPerHost, customMpiOptions = "", instanceGroups } = distribution;
  const perHost = { sagemaker_mpi_num_of_processes_per_host: processesPerHost };
  // The Python SDK names no groups for torchrun, so each group then distributes by itself.
  if (type === "torch_distributed")
    return { ...perHost, sagemaker_torch_distributed_enabled: true, sagemaker_instance_type: instanceType };
  const shared = { ...perHost, sagemaker_distribution_instance_groups: instanceGroups };
  if (type === "mpi")
    return { ...shared, sagemaker_mpi_enabled: true, sagemaker_mpi_custom_mpi_options: customMpiOptions };
  return {
    ...shared,
    sagemaker_distributed_dataparallel_enabled: true,
    sagemaker_distributed_dataparallel_custom_mpi_options: customMpiOptions,
    sagemaker_instance_type: instanceType,
  };
}

function channelRequest([name, channel]: [string, Channel]): AwsChannel {
  return {
    ChannelName: name,
    ContentType: channel.contentType,
    InputMode: channel.inputMode,
    DataSource: {
      S3DataSource: {
        S3DataType: "S3Prefix",
        S3Uri: channel.uri,
        S3DataDistributionType: channel.sharded ? "ShardedByS3Key" : "FullyReplicated",
        InstanceGroupNames: channel.instanceGroups,
      },
    },
  };
}

const unlessEmpty = <T extends object>(collection: T) => (Object.keys(collection).length > 0 ? collection : undefined);
