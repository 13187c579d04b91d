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

/** The request that the SageMaker Python SDK's framework estimators send for the same job, but without Debugger. */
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
    RetryStrategy: job.maxRetries ? { MaximumRetryAttempts: job.maxRetries } : undefined,
    ...debuggerFields(job.request, outputUri),
  };
  return withFields(request, job.request);
}

/** Debugger is closed to new accounts, which are refused a job with its hook or its profiler. So those must be asked for. */
function debuggerFields(asked: RequestFields, S3OutputPath: string): Partial<CreateTrainingJobRequest> {
  const profiles = (asked.ProfilerConfig || asked.ProfilerRuleConfigurations) && !asked.ProfilerConfig?.DisableProfiler;
  return {
    ProfilerConfig: profiles ? { S3OutputPath, DisableProfiler: false } : { DisableProfiler: true },
    DebugHookConfig: (asked.DebugHookConfig || asked.DebugRuleConfigurations) && { S3OutputPath },
  };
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
  const { torch_distributed: torchrun, mpi, smdistributed: { dataparallel, modelparallel } = {} } = distribution;
  return {
    sagemaker_mpi_num_of_processes_per_host: distribution.processesPerHost,
    // The Python SDK names no groups for torchrun alone, so each group then distributes by itself.
    ...((mpi?.enabled || dataparallel?.enabled) && {
      sagemaker_distribution_instance_groups: distribution.instance_groups,
    }),
    ...((torchrun?.enabled || dataparallel?.enabled) && { sagemaker_instance_type: instanceType }),
    ...(torchrun?.enabled && { sagemaker_torch_distributed_enabled: true }),
    ...(mpi?.enabled && {
      sagemaker_mpi_enabled: true,
      sagemaker_mpi_custom_mpi_options: mpi.custom_mpi_options ?? "",
    }),
    ...(dataparallel?.enabled && {
      sagemaker_distributed_dataparallel_enabled: true,
      sagemaker_distributed_dataparallel_custom_mpi_options: dataparallel.custom_mpi_options ?? "",
    }),
    ...(modelparallel?.enabled && { mp_parameters: modelparallel.parameters }),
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
