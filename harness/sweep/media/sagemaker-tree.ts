import { existsSync } from "node:fs";
import { rm, symlink } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import { LOOPBACK } from "../../hosts/host.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import { readTrainingEnvironment } from "../../sagemaker/contract/training-environment.ts";
import { HOMOGENEOUS_GROUP, treeAt, writeTree } from "../../sagemaker/contract/tree.ts";

/** Lays out a one-host `/opt/ml` in `source`, which the program sees at `root`, and returns the variables that the toolkit would set. */
export async function layOutSageMaker(
  source: string,
  root: string,
  { channels, cwd }: Pick<SweepOptions, "channels" | "cwd">,
): Promise<Record<string, string>> {
  const tree = treeAt(source);
  const hosts = ["algo-1"];
  const channel = { TrainingInputMode: "File", S3DistributionType: "FullyReplicated", RecordWrapperType: "None" };
  await writeTree(tree, {
    hyperparameters: {},
    checkpointconfig: { LocalPath: join(root, "checkpoints") },
    resourceconfig: {
      current_host: "algo-1",
      hosts,
      network_interface_name: LOOPBACK,
      instance_groups: [{ instance_group_name: HOMOGENEOUS_GROUP, instance_type: "local", hosts }],
    },
    inputdataconfig: Object.fromEntries(Object.keys(channels).map((name) => [name, channel])),
  });
  for (const [name, given] of Object.entries(channels)) {
    const path = resolve(cwd, given);
    const isFolder = existsSync(`${path}/.`);
    if (isFolder) await rm(tree.channel(name), { recursive: true });
    await symlink(path, isFolder ? tree.channel(name) : join(tree.channel(name), basename(path)));
  }
  const { variables } = readTrainingEnvironment(tree, { TRAINING_JOB_NAME: "spotcheck-verify" }, 0);
  const asSeen = Object.entries(variables).map(([name, value]) => [name, value.replaceAll(source, root)]);
  return { ...Object.fromEntries(asSeen), TRAINING_JOB_NAME: "spotcheck-verify", SAGEMAKER_BASE_DIR: root };
}
