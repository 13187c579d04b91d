import { readFileSync } from "node:fs";
import { cpus } from "node:os";
import { join } from "node:path";
import { findProgram } from "../../hosts/find-program.ts";
import { dumps, isTruthy, loads, type PythonDict, type PythonValue, sortedItems, str } from "./python-json.ts";
import { HOMOGENEOUS_GROUP, type ResourceConfig, type Tree } from "./tree.ts";

const TOOLKIT_PARAMETERS = [
  "sagemaker_program",
  "sagemaker_submit_directory",
  "sagemaker_container_log_level",
  "sagemaker_job_name",
  "sagemaker_region",
  "sagemaker_s3_output",
  "sagemaker_enable_cloudwatch_metrics",
  "default_user_module_name",
  "_tuning_objective_metric",
];

const DISTRIBUTION_FLAGS = [
  "mpi",
  "parameter_server",
  "distributed_dataparallel",
  "pytorch_ddp",
  "pytorch_xla_multi_worker",
  "multi_worker_mirrored_strategy",
  "torch_distributed",
];

// The toolkit exports these fields under their own names, beside the whole object as SM_TRAINING_ENV.
const EXPORTED_FIELDS = `hosts network_interface_name user_entry_point resource_config input_data_config output_data_dir
  current_host current_instance_type current_instance_group current_instance_group_hosts instance_groups
  instance_groups_dict distribution_instance_groups is_hetero module_name log_level framework_module input_dir
  input_config_dir output_dir num_cpus num_gpus num_neurons model_dir module_dir output_intermediate_dir`.split(/\s+/);

export type TrainingEnvironment = ReturnType<typeof readTrainingEnvironment>;

/** Everything that the toolkit derives from the config files: the script's arguments, its variables and its peers. */
export function readTrainingEnvironment(tree: Tree, env: NodeJS.ProcessEnv, gpus: number) {
  const configText = (name: string) => readFileSync(join(tree.config, `${name}.json`), "utf8");
  const resourceConfig = loads(configText("resourceconfig")) as PythonDict;
  const channels = loads(configText("inputdataconfig")) as PythonDict;
  const resources: ResourceConfig = JSON.parse(configText("resourceconfig"));
  const all = new Map(
    [...(loads(configText("hyperparameters")) as PythonDict)].map(([key, text]) => [key, decoded(text)]),
  );
  const parameter = (name: string, fallback: PythonValue = null) =>
    all.has(name) ? (all.get(name) as PythonValue) : fallback;
  const enabled = (flag: string) => isTruthy(parameter(`sagemaker_${flag}_enabled`));
  const visible = [...all].filter(([key]) => !TOOLKIT_PARAMETERS.includes(key));
  const hyperparameters = new Map(visible.filter(([key]) => isForTheScript(key)));
  const frameworkParameters = new Map(visible.filter(([key]) => key.startsWith("sagemaker_")));

  const groups = resources.instance_groups ?? [];
  const group = resources.current_group_name ?? HOMOGENEOUS_GROUP;
  const distributed = parameter(
    "sagemaker_distribution_instance_groups",
    DISTRIBUTION_FLAGS.some(enabled) ? [group] : [],
  ) as string[];
  const peers =
    groups.length === 0
      ? resources.hosts
      : groups.flatMap((each) => (distributed.includes(each.instance_group_name) ? each.hosts : []));
  const leader = (peers[0] ?? resources.hosts[0]) as string;
  const program = env.SAGEMAKER_PROGRAM || parameter("sagemaker_program");
  const source = str(parameter("sagemaker_submit_directory", tree.code));
  const networkInterface = resources.network_interface_name ?? "eth0";
  const args = sortedItems(hyperparameters).flatMap(([key, value]) => [optionName(key), optionValue(value)]);

  const fields: Record<string, PythonValue> = {
    additional_framework_parameters: frameworkParameters,
    channel_input_dirs: new Map([...channels.keys()].map((name) => [name, tree.channel(name)])),
    current_host: resources.current_host,
    current_instance_group: group,
    current_instance_group_hosts: groups.find((each) => each.instance_group_name === group)?.hosts ?? [],
    current_instance_type: resources.current_instance_type ?? "local",
    distribution_hosts: peers,
    distribution_instance_groups: distributed,
    framework_module: env.SAGEMAKER_TRAINING_MODULE ?? null,
    hosts: resources.hosts,
    hyperparameters,
    input_config_dir: tree.config,
    input_data_config: channels,
    input_dir: tree.input,
    instance_groups: groups.map((each) => each.instance_group_name),
    instance_groups_dict: new Map(groups.map((each) => [each.instance_group_name, loads(JSON.stringify(each))])),
    is_hetero: groups.length > 1,
    is_master: resources.current_host === leader,
    is_modelparallel_enabled: env.SM_HP_MP_PARAMETERS
      ? env.SM_HP_MP_PARAMETERS !== "{}"
      : (env.SM_HP_MP_PARAMETERS ?? null),
    is_smddpmprun_installed: Boolean(findProgram("smddpmprun", env.PATH)),
    is_smddprun_installed: Boolean(findProgram("smddprun", env.PATH)),
    job_name: env.TRAINING_JOB_NAME ?? null,
    log_level: parameter("sagemaker_container_log_level", 20n),
    master_hostname: leader,
    model_dir: tree.model,
    module_dir: source,
    module_name: (env.SAGEMAKER_PROGRAM ?? str(program)).replace(/\.py$/, ""),
    network_interface_name: networkInterface,
    num_cpus: BigInt(cpus().length),
    num_gpus: BigInt(gpus),
    num_neurons: 0n,
    output_data_dir: tree.outputData,
    output_dir: tree.output,
    output_intermediate_dir: tree.intermediate,
    resource_config: resourceConfig,
    topology: resourceConfig.has("topology") ? (resourceConfig.get("topology") as PythonValue) : [],
    user_entry_point: program,
  };
  const exported: [string, PythonValue | undefined][] = [
    ...[...EXPORTED_FIELDS, ...(isTruthy(fields.topology) ? ["topology"] : [])].map(
      (name): [string, PythonValue | undefined] => [name, fields[name]],
    ),
    ["hps", hyperparameters],
    ["framework_params", frameworkParameters],
    ["channels", sortedItems(channels).map(([name]) => name)],
    ["training_env", new Map(Object.entries(fields))],
    ["user_args", args],
    ...[...channels.keys()].map((name): [string, PythonValue] => [`channel_${name}`, tree.channel(name)]),
    ...[...hyperparameters].map(([key, value]): [string, PythonValue] => [`hp_${key}`, value]),
  ];
  const variables: Record<string, string> = {
    ...Object.fromEntries(exported.map(([name, value]) => [`SM_${name.toUpperCase()}`, variableValue(value)])),
    CURRENT_HOST: resources.current_host,
    SAGEMAKER_JOB_NAME: variableValue(parameter("sagemaker_job_name")),
    SAGEMAKER_REGION: variableValue(parameter("sagemaker_region", env.AWS_DEFAULT_REGION)),
  };

  return {
    args,
    variables,
    program: program === null ? undefined : str(program),
    source,
    host: resources.current_host,
    leader,
    peers,
    networkInterface,
    gpus,
    /** Whether this host takes part in this kind of distribution. */
    distributes: (flag: string) => enabled(flag) && distributed.includes(group),
    setting: (name: string) => (isTruthy(parameter(name)) ? str(parameter(name)) : undefined),
  };
}

const isForTheScript = (key: string) => !TOOLKIT_PARAMETERS.includes(key) && !key.startsWith("sagemaker_");

/** Each of a request's hyperparameters that the script gets, with its value as an argument. */
export function argumentsOf(requested: Record<string, string>): [key: string, value: string][] {
  return Object.entries(requested).flatMap(([key, text]) =>
    isForTheScript(key) ? [[key, optionValue(decoded(text))]] : [],
  );
}

function decoded(text: PythonValue): PythonValue {
  try {
    return typeof text === "string" ? loads(text) : text;
  } catch {
    return text;
  }
}

const optionName = (key: string) => "-".repeat(Math.min([...key].length, 2)) + key;

function optionValue(value: PythonValue): string {
  if (value instanceof Map)
    return sortedItems(value)
      .map(([key, inner]) => `${key}=${str(inner)}`)
      .join(",");
  return value === null ? "" : str(value);
}

function variableValue(value: PythonValue | undefined): string {
  if (value === null || value === undefined) return "";
  return typeof value === "string" ? value : dumps(value);
}
