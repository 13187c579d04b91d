import { existsSync, realpathSync } from "node:fs";
import { mkdir, rm, symlink } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { InputError } from "../base/errors.ts";
import { LOOPBACK, ML_ROOT } from "../hosts/host.ts";
import { removeFolder } from "../hosts/remove-folder.ts";
import { putBack, SET_ASIDE_NOTE, setAside, shelfFor } from "../hosts/set-aside.ts";
import { readTrainingEnvironment } from "../sagemaker/contract/training-environment.ts";
import { HOMOGENEOUS_GROUP, treeAt, writeTree } from "../sagemaker/contract/tree.ts";
import type { SweepOptions } from "./options.ts";

/** One run's files. */
export interface Slot {
  /** The checkpoint folder as this process sees it. */
  folder: string;
  mount?: { source: string; target: string };
  env: Record<string, string>;
  release(): Promise<void>;
}

/**
 * Where runs keep their checkpoints. Every run sees the same path, since checkpoints often hold absolute ones: through
 * a mount of its own where the system allows that, and otherwise by running alone.
 */
export class Workspace {
  /** The checkpoint folder as the program sees it. */
  readonly folder: string;
  readonly canShare: boolean;
  #slots = 0;

  constructor(
    private readonly options: Pick<SweepOptions, "checkpointDir" | "cwd" | "sagemaker" | "channels">,
    private readonly scratch: string,
    isolates: boolean,
    /** The parent of the folder. A replay gives the one that was recorded. */
    readonly root = options.sagemaker && isolates ? ML_ROOT : join(scratch, "work"),
  ) {
    this.folder = options.checkpointDir
      ? realPath(resolve(options.cwd, options.checkpointDir))
      : join(root, "checkpoints");
    this.canShare = isolates && !options.checkpointDir;
  }

  async open(): Promise<void> {
    const { checkpointDir, cwd, channels } = this.options;
    const missing = Object.values(channels).find((path) => !existsSync(resolve(cwd, path)));
    if (missing) throw new InputError(`The channel's path ${resolve(cwd, missing)} does not exist.`);
    if (this.root === ML_ROOT && !this.canShare)
      throw new InputError(`This machine cannot give the program its own ${ML_ROOT}.`);
    if (this.root !== ML_ROOT) await mkdir(this.root, { recursive: true });
    if (!checkpointDir) return;
    if ([realPath(cwd), this.scratch].some((path) => `${path}/`.startsWith(`${this.folder.replace(/\/$/, "")}/`))) {
      throw new InputError(
        `--checkpoint-dir is emptied for each run, so it cannot be ${this.folder}, which holds the working folder. Have the program save into a folder of its own.`,
      );
    }
    if (existsSync(shelfFor(this.folder))) {
      throw new InputError(
        `Another sweep is using ${this.folder}, or one was cut off. If none runs, move ${shelfFor(this.folder)}/files back, and remove its parent.`,
      );
    }
    await setAside(this.folder, this.scratch);
  }

  async close(): Promise<void> {
    if (!existsSync(join(this.scratch, SET_ASIDE_NOTE))) return;
    await putBack(this.folder);
    await rm(join(this.scratch, SET_ASIDE_NOTE));
  }

  async slot(): Promise<Slot> {
    const source = this.canShare ? join(this.scratch, `slot-${++this.#slots}`) : this.root;
    const folder = this.options.checkpointDir ? this.folder : join(source, "checkpoints");
    await mkdir(folder, { recursive: true });
    // A rename cannot cross into the run's own mount, so temporary files lie inside it. On SageMaker they really are apart.
    const temporary = !this.options.checkpointDir && !this.options.sagemaker && { TMPDIR: join(this.root, "tmp") };
    if (temporary) await mkdir(join(source, "tmp"), { recursive: true });
    return {
      folder,
      mount: this.canShare ? { source, target: this.root } : undefined,
      env: this.options.sagemaker ? await this.#contract(source) : temporary || {},
      release: () => removeFolder(this.options.checkpointDir ? folder : source),
    };
  }

  /** Lays out a one-host `/opt/ml`, and returns the variables that the toolkit would set. */
  async #contract(source: string): Promise<Record<string, string>> {
    const { channels, cwd } = this.options;
    const [tree, hosts] = [treeAt(source), ["algo-1"]];
    const channel = { TrainingInputMode: "File", S3DistributionType: "FullyReplicated", RecordWrapperType: "None" };
    await writeTree(tree, {
      hyperparameters: {},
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
    const asSeen = Object.entries(variables).map(([name, value]) => [name, value.replaceAll(source, this.root)]);
    return { ...Object.fromEntries(asSeen), TRAINING_JOB_NAME: "spotcheck-verify", SAGEMAKER_BASE_DIR: this.root };
  }
}

/** The tracer sees paths with their links resolved. */
function realPath(path: string): string {
  return existsSync(path) ? realpathSync(path) : join(realPath(dirname(path)), basename(path));
}
