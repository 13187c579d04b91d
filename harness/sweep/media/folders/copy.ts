import { constants, existsSync, lstatSync } from "node:fs";
import { cp, mkdir, readlink, symlink } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import { hasCode, InputError } from "../../../base/errors.ts";
import { removeFolder } from "../../../hosts/remove-folder.ts";
import { shelfFor } from "../../../hosts/set-aside.ts";
import type { Abilities, Guard } from "../../../hosts/world.ts";
import { isUnder, type Listing, listFolder, stampOf } from "../listing.ts";
import { isElsewhere, isObject, type State } from "../state.ts";
import { type CopyPlan, isTooling, namesIn, planCopy } from "./copy-plan.ts";
import { type FolderSlot, type Folders, isNotTheProgramsOwn, type Layout, type Protection } from "./folders.ts";
import { HomeMirror } from "./home-mirror.ts";

/** Beside the copy, this many of the real folder's neighbours are linked, so that `../data` is found. */
const MOST_NEIGHBOURS = 500;

/** Without mounts: runs take turns in a copy of the working folder, in which only what is large is a link to the real thing. */
export class CopiedFolders implements Folders {
  readonly protection: Extract<Protection, { by: "a copy" }>;
  readonly location: string;
  readonly workingFolder: string;
  /** The copy lies under this as the real folder lies under `/`. */
  readonly #top: string;
  readonly #plan: CopyPlan;
  readonly #home?: HomeMirror;
  readonly #guard?: Guard;
  /** What each entry of the copy was like when it was made. */
  readonly #stamps = new Map<string, string | undefined>();

  private constructor(
    private readonly layout: Layout,
    private readonly abilities: Abilities,
    realFolder?: string,
  ) {
    const { scratch, root, workingFolder: real, usersFolder, options } = layout;
    const fixed = usersFolder !== real ? usersFolder : undefined;
    // A replay has the recorded root, so that it also has the same working folder.
    const base = root === layout.schedulersRoot ? scratch : root;
    this.#top = join(base, "copy");
    this.workingFolder = join(this.#top, real).replace(/\/$/, "");
    this.location = usersFolder ? join(this.workingFolder, relative(real, usersFolder)) : join(root, "checkpoints");
    const leftOut = [dirname(scratch), dirname(dirname(root)), fixed, realFolder, realFolder && shelfFor(realFolder)];
    this.#plan = planCopy(real, leftOut);
    const shared = [...this.#plan].flatMap(([path, how]) =>
      how === "shared" && !isTooling(join(real, path)) ? path : [],
    );
    if (realFolder && isUnder(realFolder, real)) this.#plan.set(relative(real, realFolder), "shared");
    const guards = !abilities.traces ? "none" : options.unprotected ? "the working folder" : "all";
    this.protection = { by: "a copy", folder: real, shared, guards };
    if (guards === "none") return;

    this.#home = guards === "all" ? HomeMirror.of(options, join(base, "home")) : undefined;
    const own = [scratch, root, ...(realFolder ? [realFolder] : [])];
    this.#guard = {
      isWritable: {
        "/": guards !== "all",
        [real]: false,
        ...Object.fromEntries(own.map((folder) => [folder, true])),
        // What a run left beside the copy would be found by the next.
        [this.#top]: guards !== "all",
        [this.workingFolder]: true,
      },
      kernelAllows: guards === "all" ? own : undefined,
      hidden: fixed,
      home: this.#home?.paths,
    };
  }

  /** `realFolder` is one of the user's that runs reach, and may change, from the copy too. */
  static async open(layout: Layout, abilities: Abilities, realFolder?: string): Promise<CopiedFolders> {
    const folders = new CopiedFolders(layout, abilities, realFolder);
    await mkdir(folders.workingFolder, { recursive: true });
    await folders.#linkNeighbours(realFolder);
    await folders.#home?.lay(realFolder);
    for (const path of folders.#plan.keys()) await folders.#copyIn(path);
    return folders;
  }

  async restore(state: State): Promise<FolderSlot> {
    const { store, scratch, root, usersFolder } = this.layout;
    const { location, workingFolder } = this;
    const outside = [...state.keys()].find(isElsewhere);
    if (outside)
      throw new InputError(
        `This state holds ${outside}, and without private mounts no file can be put there unseen. Replay it on a system that has them.`,
      );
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
      world: { guard: this.#guard, mounts: ownRoot === root ? undefined : [{ source: ownRoot, target: root }] },
      hasTemporary: true,
      env: this.#home?.env,
      listState: () => (isWhole ? this.#changes() : listFolder(stateFolder)),
      listOthers: () => new Map([...this.#changes()].filter(([path]) => !isUnder(join(workingFolder, path), location))),
      release: async () => {
        const lasting = [this.#top, this.#home?.paths.mirror];
        const entries = (namesIn(ownRoot) ?? []).map((name) => join(ownRoot, name));
        for (const entry of entries) if (!lasting.includes(entry)) await removeFolder(entry);
        await this.#undoChanges();
        await this.#home?.undoChanges();
      },
    };
  }

  async forImports() {
    const kernelAllows = this.#guard?.kernelAllows;
    return kernelAllows && !this.abilities.hasLandlock ? undefined : { world: { kernelAllows }, env: this.#home?.env };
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

  async #linkNeighbours(realFolder: string | undefined): Promise<void> {
    for (let real = this.layout.workingFolder; real !== "/"; real = dirname(real)) {
      const parent = dirname(real);
      const neighbours = (namesIn(parent) ?? []).slice(0, MOST_NEIGHBOURS).map((name) => join(parent, name));
      const wanted = realFolder && dirname(realFolder) === parent ? [realFolder] : [];
      for (const path of new Set([...neighbours, ...wanted]))
        if (!existsSync(join(this.#top, path))) await symlink(path, join(this.#top, path));
    }
  }
}
