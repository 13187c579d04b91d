import { existsSync, statSync } from "node:fs";
import { mkdir, symlink } from "node:fs/promises";
import { homedir, tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { scratchFolder } from "../../../hosts/reaper.ts";
import { removeFolder } from "../../../hosts/remove-folder.ts";
import type { Runner } from "../../../hosts/runner.ts";
import { isUnder, listFolder } from "../listing.ts";
import { EMPTY_STATE, isElsewhere, isObject, partOf, SHARED_BYTES, type State, sizeOf } from "../state.ts";
import {
  type FolderSlot,
  type Folders,
  isNotTheProgramsOwn,
  type Layout,
  type Restoring,
  TEMPORARY_FOLDER,
} from "./folders.ts";
import { UpperLayer } from "./upper-layer.ts";

/** Each run sees the whole machine through copy-on-write layers of its own, and so can change nothing on it. */
export class LayeredFolders implements Folders {
  readonly protection = { by: "layers" } as const;
  readonly location: string;
  readonly workingFolder: string;

  private constructor(
    private readonly layout: Layout,
    private readonly runner: Runner,
  ) {
    this.location = layout.usersFolder ?? join(layout.root, "checkpoints");
    this.workingFolder = layout.workingFolder;
  }

  /** Nothing, if this system cannot give such layers. */
  static async open(layout: Layout, runner: Runner): Promise<LayeredFolders | undefined> {
    if (!runner.isolates) return undefined;
    const layered = new LayeredFolders(layout, runner);
    const { world, release } = await layered.restore(EMPTY_STATE);
    return (await runner.canMake(world).finally(release)) ? layered : undefined;
  }

  async restore(state: State, { mayShare, elsewhere = {} }: Restoring = {}): Promise<FolderSlot> {
    const { store, scratch, exchange, root, usersFolder } = this.layout;
    const { location, workingFolder } = this;
    const slot = scratchFolder("slot", scratch);
    const ownRoot = join(slot, "root");
    const isWhole = usersFolder === workingFolder;
    const isFixed = usersFolder !== undefined && !isWhole;
    const whereIs = (is: (entry: NonNullable<ReturnType<State["get"]>>) => unknown) =>
      [...state].flatMap(([path, entry]) => (!isObject(path) && is(entry) ? resolve(location, path) : []));
    const emptied = isFixed ? [location] : whereIs((entry) => entry.type === "folder" && entry.emptied);
    const upper = new UpperLayer(join(slot, "upper"), emptied, this.runner);
    const stateFolder = usersFolder ? upper.pathOf(location) : join(ownRoot, "checkpoints");

    await mkdir(ownRoot);
    await mkdir(upper.pathOf(workingFolder), { recursive: true });
    const shares = mayShare && [...state.values()].some((entry) => sizeOf(entry) >= SHARED_BYTES);
    await store.restore(
      partOf(state, (path) => !isElsewhere(path)),
      stateFolder,
      shares,
    );
    await store.restore(partOf(state, isElsewhere), upper.pathOf("/"), shares);
    const temporary = await this.#temporaryFor(ownRoot, upper);

    // What a program leaves in its temporary folder is no part of the working folder, wherever that lies.
    const apart = { ...(temporary && { [temporary]: false }), ...elsewhere };
    const listElsewhere = (isSaved: Record<string, boolean>) =>
      upper.listSaved({ ...isSaved, [workingFolder]: false }, temporary);
    const isInState = (path: string) => isUnder(join(workingFolder, path), location);
    const removed = whereIs(({ type }) => type === "deleted");
    return {
      world: {
        view: { slot, workingFolder, folders: [tmpdir(), homedir()], removed, emptied },
        mounts: [
          { source: exchange, target: exchange },
          { source: ownRoot, target: root },
        ],
      },
      root: ownRoot,
      shares,
      hasTemporary: temporary !== undefined,
      isSaved: isWhole ? apart : undefined,
      listState: () =>
        isWhole ? new Map([...upper.list(location), ...listElsewhere(apart)]) : listFolder(stateFolder),
      listOthers: () => listFolder(upper.pathOf(workingFolder), (path) => isNotTheProgramsOwn(path) || isInState(path)),
      listElsewhere: isWhole ? () => listElsewhere({ "/": true, ...(temporary && { [temporary]: true }) }) : undefined,
      release: () => removeFolder(slot),
    };
  }

  /** Its slot lasts as long as the sweep does. */
  async forImports() {
    return { world: (await this.restore(EMPTY_STATE)).world };
  }

  async close(): Promise<[]> {
    return [];
  }

  /**
   * Returns the real path of the run's temporary folder. A rename cannot cross from one mount to another, so that lies in
   * the checkpoint's own, if the two really share a disk.
   */
  async #temporaryFor(ownRoot: string, upper: UpperLayer): Promise<string | undefined> {
    const { root, schedulersRoot, usersFolder, workingFolder, scratch } = this.layout;
    // A scheduler's disk really is apart.
    if (schedulersRoot) return undefined;
    if (!usersFolder) return mkdir(join(ownRoot, "tmp")).then(() => join(root, "tmp"));
    const beside = nearestFolder(usersFolder === workingFolder ? workingFolder : dirname(usersFolder));
    const sharesDisk = statSync(nearestFolder(usersFolder)).dev === statSync(scratch).dev;
    const temporary = join(sharesDisk ? beside : dirname(root), TEMPORARY_FOLDER);
    await mkdir(upper.pathOf(temporary), { recursive: true });
    await symlink(temporary, join(ownRoot, "tmp"));
    return temporary;
  }
}

const nearestFolder = (path: string): string => (existsSync(path) ? path : nearestFolder(dirname(path)));
