import { constants, existsSync, lstatSync } from "node:fs";
import { cp, mkdir, readlink, symlink } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import { hasCode } from "../../../base/errors.ts";
import { ML_ROOT } from "../../../hosts/host.ts";
import { removeFolder } from "../../../hosts/remove-folder.ts";
import type { Guard } from "../../../hosts/runner.ts";
import { isUnder, type Listing, listFolder, stampOf } from "../listing.ts";
import { isObject, type State } from "../state.ts";
import { type CopyPlan, isTooling, namesIn, planCopy } from "./copy-plan.ts";
import { type FolderSlot, type Folders, isNotTheProgramsOwn, type Layout, type Protection } from "./folders.ts";

/** Beside the copy, this many of the real folder's neighbours are linked, so that `../data` is found. */
const MOST_NEIGHBOURS = 500;

/** Without mounts: runs take turns in a copy of the working folder, in which only what is large is a link to the real thing. */
export class CopiedFolders implements Folders {
  readonly protection: Protection;
  readonly location: string;
  readonly workingFolder: string;
  readonly #plan: CopyPlan;
  readonly #guard?: Guard;
  /** What each entry of the copy was like when it was made. */
  readonly #stamps = new Map<string, string | undefined>();

  private constructor(
    private readonly layout: Layout,
    isGuarded: boolean,
  ) {
    const { scratch, root, workingFolder: real, usersFolder } = layout;
    const fixed = usersFolder !== real ? usersFolder : undefined;
    // A replay has the recorded root, so that it also has the same working folder.
    const home = root === ML_ROOT ? scratch : root;
    this.workingFolder = join(home, "copy", real).replace(/\/$/, "");
    this.location = usersFolder ? join(this.workingFolder, relative(real, usersFolder)) : join(root, "checkpoints");
    this.#plan = planCopy(real, [dirname(scratch), dirname(dirname(root)), ...(fixed ? [fixed] : [])]);
    const shared = [...this.#plan].flatMap(([path, how]) =>
      how === "shared" && !isTooling(join(real, path)) ? path : [],
    );
    this.protection = { by: "a copy", folder: real, shared, isGuarded };
    const allowsNewFiles = usersFolder !== real;
    this.#guard = isGuarded
      ? { folder: real, except: dirname(home), hidden: fixed, allowsNewFiles, since: Date.now() / 1000 }
      : undefined;
  }

  static async open(layout: Layout, isGuarded: boolean): Promise<CopiedFolders> {
    const folders = new CopiedFolders(layout, isGuarded);
    await mkdir(folders.workingFolder, { recursive: true });
    await folders.#linkNeighbours();
    for (const path of folders.#plan.keys()) await folders.#copyIn(path);
    return folders;
  }

  async restore(state: State): Promise<FolderSlot> {
    const { store, scratch, root, usersFolder, options } = this.layout;
    const { location, workingFolder } = this;
    const isWhole = location === workingFolder;
    // Only a root that the program cannot have otherwise is mounted.
    const ownRoot = isUnder(workingFolder, root) ? root : join(scratch, "root");
    const stateFolder = usersFolder ? location : join(ownRoot, "checkpoints");
    for (const [path, { type }] of isWhole ? state : []) {
      const isInTheWay =
        type !== "folder" || !lstatSync(join(location, path), { throwIfNoEntry: false })?.isDirectory();
      if (!isObject(path) && isInTheWay) await removeFolder(join(location, path));
    }
    await store.restore(state, stateFolder);
    await mkdir(join(ownRoot, "tmp"), { recursive: true });
    return {
      root: ownRoot,
      guard: this.#guard,
      mounts: ownRoot === root ? undefined : [{ kind: "bind", source: ownRoot, target: root }],
      temporary: options.sagemaker ? undefined : join(root, "tmp"),
      listState: () => (isWhole ? this.#changes() : listFolder(stateFolder)),
      listOthers: () => new Map([...this.#changes()].filter(([path]) => !isUnder(join(workingFolder, path), location))),
      release: async () => {
        for (const name of namesIn(ownRoot) ?? []) if (name !== "copy") await removeFolder(join(ownRoot, name));
        await this.#undoChanges();
      },
    };
  }

  async close(): Promise<[]> {
    return [];
  }

  /** What is new in the copy, changed or gone. */
  #changes(): Listing {
    const now = listFolder(this.workingFolder, isNotTheProgramsOwn);
    const changes: Listing = new Map();
    for (const [path, listed] of now) {
      const isSameFolder = this.#plan.get(path) === "folder" && listed !== "deleted" && listed.stats.isDirectory();
      if (!isSameFolder && stampOf(listed) !== this.#stamps.get(path)) changes.set(path, listed);
    }
    const isFolder = (path: string) => path === "." || (now.has(path) && !changes.has(path));
    for (const path of this.#stamps.keys()) if (!now.has(path) && isFolder(dirname(path))) changes.set(path, "deleted");
    return changes;
  }

  async #undoChanges(): Promise<void> {
    const changed = [...this.#changes().keys()];
    const topmost = changed.filter((path) => !changed.includes(dirname(path)));
    for (const path of topmost) await removeFolder(join(this.workingFolder, path));
    const planned = topmost.filter((path) => this.#plan.has(path));
    for (const path of this.#plan.keys()) if (planned.some((each) => isUnder(path, each))) await this.#copyIn(path);
  }

  async #copyIn(path: string): Promise<void> {
    const real = join(this.layout.workingFolder, path);
    const file = join(this.workingFolder, path);
    const how = this.#plan.get(path);
    try {
      if (how === "folder") await mkdir(file);
      else if (how === "link") await symlink(await this.#targetOf(real), file);
      else if (how === "file") await cp(real, file, { mode: constants.COPYFILE_FICLONE, preserveTimestamps: true });
      else await symlink(real, file);
    } catch (error) {
      // Another process has removed it meanwhile, or the user cannot read it either.
      if (hasCode(error, "ENOENT", "EACCES")) return void this.#stamps.delete(path);
      throw error;
    }
    this.#stamps.set(path, stampOf({ file, stats: lstatSync(file, { bigint: true }) }));
  }

  /** A link into the working folder leads into the copy. */
  async #targetOf(link: string): Promise<string> {
    const real = this.layout.workingFolder;
    const target = resolve(dirname(link), await readlink(link));
    return isUnder(target, real) ? join(this.workingFolder, relative(real, target)) : target;
  }

  async #linkNeighbours(): Promise<void> {
    let copy = this.workingFolder;
    for (let real = this.layout.workingFolder; real !== "/"; real = dirname(real)) {
      copy = dirname(copy);
      for (const name of (namesIn(dirname(real)) ?? []).slice(0, MOST_NEIGHBOURS))
        if (!existsSync(join(copy, name))) await symlink(join(dirname(real), name), join(copy, name));
    }
  }
}
