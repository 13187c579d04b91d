import { z } from "zod";
import { isRegExp } from "../../base/validate.ts";
import { invalid } from "./api-error.ts";
import { integer, list, map, oneOf, parseRequest, text } from "./constraints.ts";

const DAY = 86_400;

export const jobName = text(1, 63, "[a-zA-Z0-9](-*[a-zA-Z0-9]){0,62}");
const TAG_TEXT = "([\\p{L}\\p{Z}\\p{N}_.:/=+\\-@]*)";
export const MOST_TAGS = 50;
export const tags = list(
  z.object({ Key: text(1, 128, TAG_TEXT), Value: text(0, 256, TAG_TEXT) }),
  0,
  MOST_TAGS,
).optional();
export const keepAliveSeconds = integer(0, 6 * 3600);
const s3Uri = text(0, 1024, "(https|s3)://([^/]+)/?(.*)");
const inputMode = oneOf("Pipe", "File", "FastFile");
const instanceType = z
  .string()
  .regex(/^ml\.[a-z0-9-]+\.[a-z0-9]+$/, "satisfy enum value set: [ml.m5.xlarge, ml.p4d.24xlarge, ...]");
const commandWords = list(text(0, 256), 1, 100).optional();

// Loose objects keep the fields that need no action here, such as VpcConfig, for DescribeTrainingJob to give back.
const channel = z.looseObject({
  ChannelName: text(1, 64, "[A-Za-z0-9\\.\\-_]+"),
  ContentType: text(0, 256).optional(),
  InputMode: inputMode.optional(),
  RecordWrapperType: oneOf("None", "RecordIO").optional(),
  DataSource: z.looseObject({
    S3DataSource: z
      .looseObject({
        S3DataType: oneOf("ManifestFile", "S3Prefix", "AugmentedManifestFile"),
        S3Uri: s3Uri,
        S3DataDistributionType: oneOf("FullyReplicated", "ShardedByS3Key").default("FullyReplicated"),
        InstanceGroupNames: list(text(1, 64), 0, 5).optional(),
      })
      .optional(),
    FileSystemDataSource: z
      .object({
        FileSystemId: text(11, 21, "(fs-[0-9a-f]{8,})"),
        FileSystemAccessMode: oneOf("rw", "ro"),
        FileSystemType: oneOf("EFS", "FSxLustre"),
        DirectoryPath: text(0, 4096),
      })
      .optional(),
  }),
});

const schema = z.looseObject({
  TrainingJobName: jobName,
  RoleArn: text(20, 2048, "arn:aws[a-z\\-]*:iam::\\d{12}:role/?[a-zA-Z_0-9+=,.@\\-_/]+"),
  AlgorithmSpecification: z.looseObject({
    TrainingInputMode: inputMode,
    TrainingImage: text(0, 255),
    ContainerEntrypoint: commandWords,
    ContainerArguments: commandWords,
    MetricDefinitions: list(z.object({ Name: text(1, 255), Regex: text(1, 500) }), 0, 40).optional(),
  }),
  HyperParameters: map(text(0, 256), text(0, 2500), 100).optional(),
  Environment: map(text(0, 512, "[a-zA-Z_][a-zA-Z0-9_]*"), text(0, 512), 100).optional(),
  InputDataConfig: list(channel, 1, 20).optional(),
  OutputDataConfig: z.looseObject({ S3OutputPath: s3Uri, CompressionType: oneOf("GZIP", "NONE").default("GZIP") }),
  ResourceConfig: z.looseObject({
    InstanceType: instanceType.optional(),
    InstanceCount: integer(0).optional(),
    InstanceGroups: list(
      z.object({ InstanceGroupName: text(1, 64), InstanceType: instanceType, InstanceCount: integer(1) }),
      0,
      5,
    ).optional(),
    KeepAlivePeriodInSeconds: keepAliveSeconds.optional(),
  }),
  StoppingCondition: z.looseObject({
    MaxRuntimeInSeconds: integer(1, 28 * DAY).default(DAY),
    MaxWaitTimeInSeconds: integer(1).optional(),
    MaxPendingTimeInSeconds: integer(1800, 28 * DAY).optional(),
  }),
  CheckpointConfig: z.object({ S3Uri: s3Uri, LocalPath: text(0, 4096).optional() }).optional(),
  EnableManagedSpotTraining: z.boolean().default(false),
  RetryStrategy: z.object({ MaximumRetryAttempts: integer(1, 30) }).optional(),
  DebugHookConfig: z.looseObject({ S3OutputPath: s3Uri }).optional(),
  DebugRuleConfigurations: list(z.looseObject({}), 0, 20).optional(),
  ProfilerConfig: z.looseObject({ DisableProfiler: z.boolean().optional() }).optional(),
  ProfilerRuleConfigurations: list(z.looseObject({}), 0, 20).optional(),
  Tags: tags,
});

export type CreateRequest = z.output<typeof schema>;
export type ChannelRequest = z.output<typeof channel>;

/** Each host is a set of real processes on this machine. */
const MOST_HOSTS = 64;

export function parseCreateRequest(body: unknown): CreateRequest {
  const request = parseRequest(schema, body);
  const problem = resourceProblem(request) ?? spotProblem(request) ?? channelProblem(request) ?? metricProblem(request);
  if (problem) throw invalid(problem);
  return request;
}

function resourceProblem({
  ResourceConfig: { InstanceType, InstanceCount, InstanceGroups = [], KeepAlivePeriodInSeconds },
}: CreateRequest) {
  const grouped = InstanceGroups.length > 0;
  if (grouped && (InstanceType || InstanceCount))
    return "InstanceType and InstanceCount cannot be given together with InstanceGroups.";
  if (!grouped && !(InstanceType && InstanceCount))
    return "ResourceConfig needs InstanceType and InstanceCount, or InstanceGroups.";
  if (hasRepeats(InstanceGroups.map((group) => group.InstanceGroupName))) return "Instance group names must be unique.";
  if (grouped && KeepAlivePeriodInSeconds) return "Warm pools cannot be used with instance groups.";
  const hosts = InstanceGroups.reduce((sum, group) => sum + group.InstanceCount, InstanceCount ?? 0);
  if (hosts > MOST_HOSTS) return `The local cloud runs at most ${MOST_HOSTS} hosts for a job, not ${hosts}.`;
}

function spotProblem({ EnableManagedSpotTraining: spot, StoppingCondition: limits, ResourceConfig }: CreateRequest) {
  if (!spot)
    return (
      limits.MaxWaitTimeInSeconds &&
      "Invalid MaxWaitTimeInSeconds. It is only supported when EnableManagedSpotTraining is set to true."
    );
  if ((limits.MaxWaitTimeInSeconds ?? 0) < limits.MaxRuntimeInSeconds) {
    return "Invalid MaxWaitTimeInSeconds. It must be present and be greater than or equal to MaxRuntimeInSeconds.";
  }
  if (ResourceConfig.KeepAlivePeriodInSeconds) return "Warm pools cannot be used with managed spot training.";
}

function channelProblem({ InputDataConfig: channels = [], AlgorithmSpecification, ResourceConfig }: CreateRequest) {
  if (hasRepeats(channels.map(({ ChannelName }) => ChannelName))) return "Channel names must be unique.";
  for (const { ChannelName, InputMode = AlgorithmSpecification.TrainingInputMode, DataSource } of channels) {
    const { S3DataType = "S3Prefix", InstanceGroupNames = [] } = DataSource.S3DataSource ?? {};
    if (!DataSource.S3DataSource === !DataSource.FileSystemDataSource)
      return `The channel ${ChannelName} needs one of S3DataSource and FileSystemDataSource.`;
    if (/^\.\.?$/.test(ChannelName)) return `"${ChannelName}" cannot be a channel's name.`;
    if (InputMode === "Pipe")
      return `The local cloud has no Pipe mode. Use File or FastFile for the channel ${ChannelName}.`;
    if (S3DataType !== "S3Prefix")
      return `The local cloud does not read manifests. Use S3Prefix for the channel ${ChannelName}.`;
    const unknown = InstanceGroupNames.find(
      (name) => !ResourceConfig.InstanceGroups?.some((group) => group.InstanceGroupName === name),
    );
    if (unknown)
      return `The channel ${ChannelName} names the instance group ${unknown}, which is not in ResourceConfig.`;
  }
}

function metricProblem({ AlgorithmSpecification: { MetricDefinitions = [] } }: CreateRequest) {
  const broken = MetricDefinitions.find(({ Regex }) => !isRegExp(Regex));
  return broken && `The regex of the metric ${broken.Name} is not valid: ${broken.Regex}`;
}

const hasRepeats = (names: string[]) => new Set(names).size < names.length;
