import { existsSync } from "node:fs";
import { rm, symlink } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import { InputError } from "../../base/errors.ts";
import { LOOPBACK, ML_ROOT } from "../../hosts/host.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import { readTrainingEnvironment } from "../../sagemaker/contract/training-environment.ts";
import { HOMOGENEOUS_GROUP, treeAt, writeTree } from "../../sagemaker/contract/tree.ts";
import { isUploadMarker } from "../../storage/upload-markers.ts";
import { listFolder } from "../media/listing.ts";
import type { Plugin } from "../run/plugin.ts";
import { plainMachine, type Scheduler } from "./scheduler.ts";

export function sagemaker(options: SweepOptions): Scheduler | undefined {
  const { sagemaker: isChosen, checkpointDir, channels, signal } = options;
  if (!isChosen && Object.keys(channels).length > 0) throw new InputError("--channel needs --sagemaker.");
  if (!isChosen) return undefined;
  if (checkpointDir)
    throw new InputError("Under --sagemaker the folder is /opt/ml/checkpoints. Leave out --checkpoint-dir.");
  const plugins = [...plainMachine(options).plugins, containerContract];
  // The toolkit withholds the signal.
  return { root: ML_ROOT, syncsLate: true, startsCold: true, plugins, noticesFor: () => [{ signal }] };
}

const containerContract: Plugin = async ({ options }) => {
  const missing = Object.values(options.channels).find((path) => !existsSync(resolve(options.cwd, path)));
  if (missing) throw new InputError(`The channel's path ${resolve(options.cwd, missing)} does not exist.`);
  return {
    async attach({ root, isUndisturbed }) {
      const laysMarkers = options.uploadMarkers && !isUndisturbed;
      const [model, modelAsSeen] = [treeAt(root.real).model, treeAt(root.seen).model];
      return {
        env: await layOut(root.real, root.seen, options),
        amend: (request) => ({ ...request, trace: request.trace && { ...request.trace, laysMarkers } }),
        list: (earlier) => new Map([...earlier].filter(([path]) => !isUploadMarker(path))),
        listShipped: () => new Map([...listFolder(model)].map(([path, listed]) => [join(modelAsSeen, path), listed])),
      };
    },
  };
};

/** Lays out a one-host `/opt/ml` in `source`, which the program sees at `root`, and returns the variables that the toolkit would set. */
async function layOut(source: string, root: string, { channels, cwd }: SweepOptions): Promise<Record<string, string>> {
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
