import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";

/** The folders and files under `/opt/ml`, or under wherever it was relocated to. */
export function treeAt(base: string) {
  return {
    base,
    code: join(base, "code"),
    model: join(base, "model"),
    input: join(base, "input"),
    config: join(base, "input/config"),
    channel: (name: string) => join(base, "input/data", name),
    output: join(base, "output"),
    outputData: join(base, "output/data"),
    intermediate: join(base, "output/intermediate"),
    success: join(base, "output/success"),
    failure: join(base, "output/failure"),
  };
}

export type Tree = ReturnType<typeof treeAt>;

export interface InstanceGroup {
  instance_group_name: string;
  instance_type: string;
  hosts: string[];
}

export interface ResourceConfig {
  current_host: string;
  hosts: string[];
  network_interface_name?: string;
  current_instance_type?: string;
  current_group_name?: string;
  instance_groups?: InstanceGroup[];
}

export interface ChannelConfig {
  TrainingInputMode: string;
  S3DistributionType: string;
  RecordWrapperType: string;
  ContentType?: string;
}

/** The files under `input/config`, by name. */
export interface ConfigFiles {
  hyperparameters: Record<string, string>;
  resourceconfig: ResourceConfig;
  inputdataconfig: Record<string, ChannelConfig>;
  /** Only for a job whose checkpoints are synced. */
  checkpointconfig?: { LocalPath: string };
}

export const CHECKPOINT_PATH = "/opt/ml/checkpoints";
export const MODEL_PATH = "/opt/ml/model";
export const OUTPUT_DATA_PATH = "/opt/ml/output/data";
/** The file in `output/data` in which the probe's notes come back from a sweep's job. */
export const PROBE_NOTES = "spotcheck.probe";

export const HOMOGENEOUS_GROUP = "homogeneousCluster";

/** What the platform prepares before a container starts. */
export async function writeTree(tree: Tree, files: ConfigFiles): Promise<void> {
  const folders = [tree.config, tree.model, tree.outputData, ...Object.keys(files.inputdataconfig).map(tree.channel)];
  await Promise.all(folders.map((folder) => mkdir(folder, { recursive: true })));
  await Promise.all(
    Object.entries(files).map(([name, content]) =>
      writeFile(join(tree.config, `${name}.json`), JSON.stringify(content)),
    ),
  );
}
