import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { InputError } from "../../base/errors.ts";
import { ML_ROOT } from "../../hosts/host.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import type { RunEnd, Runner } from "../../hosts/runner.ts";
import type { Kept } from "../../hosts/set-aside.ts";
import { machineAddresses, type Network } from "../../hosts/world.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import { isUploadMarker } from "../../storage/upload-markers.ts";
import type { FolderSlot, Folders, Protection, Restoring } from "./folders/folders.ts";
import { cannotProtect, openFolders } from "./folders/open.ts";
import { filesIn, type Listing, stampOfAll } from "./listing.ts";
import { type ObjectHooks, Objects } from "./objects.ts";
import { rootIn, shortLinkTo } from "./root.ts";
import { layOutSageMaker } from "./sagemaker-tree.ts";
import type { State } from "./state.ts";
import { type Since, StateStore } from "./state-store.ts";

/** One run's share of a medium. */
export interface Slot extends Pick<FolderSlot, "world" | "shares" | "isSaved" | "listOthers"> {
  readonly env: Record<string, string>;
  readonly network?: Network;
  list(): Listing;
  /** The state as it is now. */
  record(since?: Since): State;
  /** The same with all that the run left elsewhere, where that could be part of its checkpoint. */
  recordWithElsewhere(isWorthIt: (bytesThere: number) => boolean): State | undefined;
  /** Changes whenever the state does. */
  stamp(): string;
  /** The restored files and objects that the run read, if that can be told. */
  filesRead(end: RunEnd): string[] | undefined;
  /** The user's own objects that it read. */
  objectsRead(): string[];
  release(end?: RunEnd): Promise<void>;
}

/** `guarded` is the real network, in which a tracer refuses connections. */
export type NetworkKind = "private" | "guarded" | "real";

export interface MediumPlaces {
  /** The root that was recorded, for a replay. */
  root?: string;
  needsRealFolder?: boolean;
}

/** Where a program keeps its checkpoints: in folders, in S3, or in both. Every run sees the same paths, since checkpoints often hold them. */
export class Medium {
  private constructor(
    private readonly options: SweepOptions,
    private readonly folders: Folders,
    private readonly objects: Objects,
    readonly store: StateStore,
    /** The parent of what `{checkpoint_dir}` becomes. */
    readonly root: string,
    readonly network: NetworkKind,
    private readonly temporary: string,
  ) {}

  static async open(
    options: SweepOptions,
    { scratch, exchange }: { scratch: string; exchange: string },
    starting: Promise<Runner>,
    places: MediumPlaces,
  ): Promise<Medium> {
    const missing = Object.values(options.channels).find((path) => !existsSync(resolve(options.cwd, path)));
    if (missing) throw new InputError(`The channel's path ${resolve(options.cwd, missing)} does not exist.`);
    const store = new StateStore(scratchFolder("chunks", scratch));
    const objects = await Objects.open(options, store, scratch);
    const runner = await starting;
    const root = places.root ?? (options.sagemaker && runner.isolates ? ML_ROOT : rootIn(scratch));
    const folders = await openFolders({ options, store, scratch, exchange, root }, runner, places.needsRealFolder);
    const closed = runner.hasPrivateNetworks ? "private" : runner.traces ? "guarded" : undefined;
    if (options.network === "none" && !closed && !options.unprotected) throw cannotProtect("the network");
    const network = (options.network === "none" && closed) || "real";
    return new Medium(options, folders, objects, store, root, network, shortLinkTo(join(root, "tmp"), scratch));
  }

  /** The checkpoint folder, as the program sees it. */
  get location(): string {
    return this.folders.location;
  }

  get workingFolder(): string {
    return this.folders.workingFolder;
  }

  get protection(): Protection {
    return this.folders.protection;
  }

  forImports(): ReturnType<Folders["forImports"]> {
    return this.folders.forImports();
  }

  /** Gives one run a state to begin with. */
  async restore(state: State, hooks: ObjectHooks, how?: Restoring): Promise<Slot> {
    const local = await this.folders.restore(state, how);
    const remote = await this.objects.restore(state, hooks);
    const contract = this.options.sagemaker ? await layOutSageMaker(local.root, this.root, this.options) : {};
    const isMarker = (path: string) => this.options.sagemaker && isUploadMarker(path);
    const list = () => new Map([...local.listState(), ...remote.list()].filter(([path]) => !isMarker(path)));
    const ports = [Number(new URL(remote.layer.endpoint).port)];
    return {
      ...local,
      env: {
        PWD: this.workingFolder,
        ...local.env,
        ...(local.hasTemporary && { TMPDIR: this.temporary }),
        ...contract,
        ...remote.env,
      },
      network:
        this.network === "real"
          ? undefined
          : { isPrivate: this.network === "private", ports, addresses: machineAddresses() },
      list,
      record: (since) => this.store.take(list, since),
      recordWithElsewhere: (isWorthIt) => {
        const there = local.listElsewhere?.();
        return there && isWorthIt([...filesIn(there).values()].reduce((sum, { stats }) => sum + Number(stats.size), 0))
          ? this.store.take(() => new Map([...list(), ...there]))
          : undefined;
      },
      stamp() {
        try {
          return stampOfAll(list());
        } catch {
          return "changing";
        }
      },
      filesRead: ({ reads }) =>
        reads && [...reads, ...remote.layer.read].filter((path) => state.get(path)?.type === "file"),
      objectsRead: () => [...remote.layer.readUpstream],
      release: (end) => remote.release().finally(() => local.release(end)),
    };
  }

  /** Returns what it left beside the user's folder. */
  close(): Promise<Kept[]> {
    this.objects.close();
    return this.folders.close();
  }
}
