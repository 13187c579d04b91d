import { existsSync, realpathSync } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { InputError } from "../../base/errors.ts";
import { ML_ROOT } from "../../hosts/host.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import { putBack, SET_ASIDE_NOTE, setAside, shelfFor } from "../../hosts/set-aside.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import type { Medium, Slot } from "./medium.ts";
import { layOutSageMaker } from "./sagemaker-tree.ts";
import type { State } from "./state.ts";
import { StateStore, stampOfFolder } from "./state-store.ts";

/** Every run sees the same path: through a mount of its own where the system allows that, and otherwise by running alone. */
export class FolderMedium implements Medium {
  readonly location: string;
  readonly canShare: boolean;
  readonly store: StateStore;
  #slots = 0;

  constructor(
    private readonly options: Pick<SweepOptions, "checkpointDir" | "cwd" | "sagemaker" | "channels">,
    private readonly scratch: string,
    isolates: boolean,
    /** The parent of the folder. A replay gives the one that was recorded. */
    readonly root = options.sagemaker && isolates ? ML_ROOT : join(scratch, "work"),
  ) {
    this.location = options.checkpointDir
      ? realPath(resolve(options.cwd, options.checkpointDir))
      : join(root, "checkpoints");
    this.canShare = isolates && !options.checkpointDir;
    this.store = new StateStore(scratchFolder("chunks", scratch));
  }

  async open(): Promise<void> {
    const { checkpointDir, cwd, channels } = this.options;
    const missing = Object.values(channels).find((path) => !existsSync(resolve(cwd, path)));
    if (missing) throw new InputError(`The channel's path ${resolve(cwd, missing)} does not exist.`);
    if (this.root === ML_ROOT && !this.canShare)
      throw new InputError(`This machine cannot give the program its own ${ML_ROOT}.`);
    if (this.root !== ML_ROOT) await mkdir(this.root, { recursive: true });
    if (!checkpointDir) return;
    if ([realPath(cwd), this.scratch].some((path) => `${path}/`.startsWith(`${this.location.replace(/\/$/, "")}/`))) {
      throw new InputError(
        `--checkpoint-dir is emptied for each run, so it cannot be ${this.location}, which holds the working folder. Have the program save into a folder of its own.`,
      );
    }
    if (existsSync(shelfFor(this.location))) {
      throw new InputError(
        `Another sweep is using ${this.location}, or one was cut off. If none runs, move ${shelfFor(this.location)}/files back, and remove its parent.`,
      );
    }
    await setAside(this.location, this.scratch);
  }

  async close(): Promise<void> {
    if (!existsSync(join(this.scratch, SET_ASIDE_NOTE))) return;
    await putBack(this.location);
    await rm(join(this.scratch, SET_ASIDE_NOTE));
  }

  async restore(state: State): Promise<Slot> {
    const { checkpointDir, sagemaker } = this.options;
    const source = this.canShare ? join(this.scratch, `slot-${++this.#slots}`) : this.root;
    const folder = checkpointDir ? this.location : join(source, "checkpoints");
    await this.store.restore(state, folder);
    // A rename cannot cross into the run's own mount, so temporary files lie inside it. On SageMaker they really are apart.
    const temporary = !checkpointDir && !sagemaker && { TMPDIR: join(this.root, "tmp") };
    if (temporary) await mkdir(join(source, "tmp"), { recursive: true });
    return {
      folder,
      mount: this.canShare ? { source, target: this.root } : undefined,
      env: sagemaker ? await layOutSageMaker(source, this.root, this.options) : temporary || {},
      record: (touched) => this.store.take(folder, touched),
      stamp: () => stampOfFolder(folder),
      filesRead: ({ reads }) => reads?.filter((path) => state.get(path)?.type === "file"),
      release: () => removeFolder(checkpointDir ? folder : source),
    };
  }
}

/** The tracer sees paths with their links resolved. */
function realPath(path: string): string {
  return existsSync(path) ? realpathSync(path) : join(realPath(dirname(path)), basename(path));
}
