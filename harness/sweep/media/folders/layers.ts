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

/**
 * Each run sees the whole machine through copy-on-write layers of its own, and so can change nothing on it. Nothing, if
 * this system cannot give such layers.
 */
export async function openLayers(layout: Layout, runner: Runner): Promise<Folders | undefined> {
  if (!runner.isolates) return undefined;
  const { store, scratch, exchange, root, schedulersRoot, usersFolder, workingFolder } = layout;
  const location = usersFolder ?? join(root, "checkpoints");

  async function restore(state: State, { mayShare, elsewhere = {} }: Restoring = {}): Promise<FolderSlot> {
    const slot = scratchFolder("slot", scratch);
    const ownRoot = join(slot, "root");
    const isWhole = usersFolder === workingFolder;
    const isFixed = usersFolder !== undefined && !isWhole;
    const whereIs = (is: (entry: NonNullable<ReturnType<State["get"]>>) => unknown) =>
      [...state].flatMap(([path, entry]) => (!isObject(path) && is(entry) ? resolve(location, path) : []));
    const emptied = isFixed ? [location] : whereIs((entry) => entry.type === "folder" && entry.emptied);
    const upper = new UpperLayer(join(slot, "upper"), emptied, runner);
    const stateFolder = usersFolder ? upper.pathOf(location) : join(ownRoot, "checkpoints");

    await mkdir(ownRoot);
    await mkdir(upper.pathOf(workingFolder), { recursive: true });
    const shares = mayShare && [...state.values()].some((entry) => sizeOf(entry) >= SHARED_BYTES);
    const local = partOf(state, (path) => !isElsewhere(path));
    await store.restore(local, stateFolder, shares);
    await store.restore(partOf(state, isElsewhere), upper.pathOf("/"), shares);
    const temporary = await temporaryFor(ownRoot, upper);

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

  /**
   * Returns the real path of the run's temporary folder. A rename cannot cross from one mount to another, so that lies in
   * the checkpoint's own, if the two really share a disk.
   */
  async function temporaryFor(ownRoot: string, upper: UpperLayer): Promise<string | undefined> {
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

  const trial = await restore(EMPTY_STATE);
  if (!(await runner.canMake(trial.world).finally(trial.release))) return undefined;
  // Its slot lasts as long as the sweep does.
  const forImports = async () => ({ world: (await restore(EMPTY_STATE)).world });
  return { protection: { by: "layers" }, location, workingFolder, restore, forImports };
}

export const nearestFolder = (path: string): string => (existsSync(path) ? path : nearestFolder(dirname(path)));
