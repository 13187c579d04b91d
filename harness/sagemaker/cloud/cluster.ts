import { CHECKPOINT_PATH, type ConfigFiles, HOMOGENEOUS_GROUP, type InstanceGroup } from "../contract/tree.ts";
import type { ChannelRequest, CreateRequest } from "./create-request.ts";

export interface HostPlan {
  name: string;
  group: InstanceGroup;
}

/** The job's hosts, `algo-1` to `algo-N`, numbered through the groups in their order. */
export function planHosts({
  ResourceConfig: { InstanceGroups, InstanceType = "", InstanceCount = 0 },
}: CreateRequest): HostPlan[] {
  const groups = InstanceGroups?.length
    ? InstanceGroups
    : [{ InstanceGroupName: HOMOGENEOUS_GROUP, InstanceType, InstanceCount }];
  let numbered = 0;
  return groups.flatMap((requested) => {
    const hosts = Array.from({ length: requested.InstanceCount }, () => `algo-${++numbered}`);
    const group = {
      instance_group_name: requested.InstanceGroupName,
      instance_type: requested.InstanceType,
      hosts: hosts.toSorted(),
    };
    return hosts.map((name) => ({ name, group }));
  });
}

export function receives({ group }: HostPlan, channel: ChannelRequest): boolean {
  const names = channel.DataSource.S3DataSource?.InstanceGroupNames;
  return !names?.length || names.includes(group.instance_group_name);
}

export function configFilesFor(
  host: HostPlan,
  hosts: HostPlan[],
  request: CreateRequest,
  networkInterface: string,
): ConfigFiles {
  const channels = (request.InputDataConfig ?? []).filter((channel) => receives(host, channel));
  return {
    hyperparameters: request.HyperParameters ?? {},
    ...(request.CheckpointConfig && {
      checkpointconfig: { LocalPath: request.CheckpointConfig.LocalPath ?? CHECKPOINT_PATH },
    }),
    resourceconfig: {
      current_host: host.name,
      current_instance_type: host.group.instance_type,
      current_group_name: host.group.instance_group_name,
      // As text, so algo-10 comes before algo-2, as it does on AWS.
      hosts: hosts.map(({ name }) => name).sort(),
      instance_groups: [...new Set(hosts.map(({ group }) => group))],
      network_interface_name: networkInterface,
    },
    inputdataconfig: Object.fromEntries(
      channels.map(({ ChannelName, InputMode, ContentType, RecordWrapperType = "None", DataSource }) => [
        ChannelName,
        {
          TrainingInputMode: InputMode ?? request.AlgorithmSpecification.TrainingInputMode,
          S3DistributionType: DataSource.S3DataSource?.S3DataDistributionType ?? "FullyReplicated",
          RecordWrapperType,
          ContentType,
        },
      ]),
    ),
  };
}
