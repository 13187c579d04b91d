import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { chmod, mkdir, symlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join, relative } from "node:path";
import { ML_ROOT } from "../../../hosts/host.ts";
import { scratchFolder } from "../../../hosts/reaper.ts";
import { removeFolder } from "../../../hosts/remove-folder.ts";
import type { Mount, Runner } from "../../../hosts/runner.ts";
import { isUnder, type Listing, listFolder } from "../listing.ts";
import { EMPTY_STATE, isObject, SHARED_BYTES, type State, sizeOf } from "../state.ts";
import { type FolderSlot, type Folders, isNotTheProgramsOwn, type Layout } from "./folders.ts";

const TEMPORARY = ".spotcheck-tmp";

/** Each run sees the user's folders through copy-on-write layers of its own, and so cannot change them. */
export class LayeredFolders implements Folders {
  readonly protection = { by: "layers" } as const;
  readonly location: string;
  readonly workingFolder: string;

  private constructor(
    private readonly layout: Layout,
    /** The folders that get a layer. None lies in another. */
    private readonly covered: string[],
    private readonly runner: Runner,
  ) {
    this.location = layout.usersFolder ?? join(layout.root, "checkpoints");
    this.workingFolder = layout.workingFolder;
  }

  /** Nothing, if this system cannot give such layers. */
  static async open(layout: Layout, runner: Runner): Promise<LayeredFolders | undefined> {
    const { workingFolder, usersFolder } = layout;
    if (!runner.isolates || workingFolder === "/") return undefined;
    // Saving often goes through a name beside the folder, so a layer over its parent is truest.
    const parents = usersFolder && !isUnder(usersFolder, workingFolder) ? [nearestFolder(dirname(usersFolder))] : [];
    const wanted = [workingFolder, ...parents];
    for (const folders of [[...wanted, ...linkedFrom(workingFolder)], wanted, [workingFolder]]) {
      const layered = new LayeredFolders(layout, outermost(folders.filter((folder) => folder !== "/")), runner);
      const { mounts = [], release } = await layered.restore(EMPTY_STATE);
      if (await runner.canMount(mounts).finally(release)) return layered;
    }
    return undefined;
  }

  async restore(state: State, mayShare = false): Promise<FolderSlot> {
    const { store, scratch, root, usersFolder } = this.layout;
    const { location, workingFolder, covered } = this;
    const slot = scratchFolder("slot", scratch);
    const ownRoot = join(slot, "root");
    // The upper layers lie as the folders that they cover do.
    const upperOf = (path: string) => join(slot, "upper", path);
    const stateLayer = usersFolder && covered.find((folder) => isUnder(usersFolder, folder));
    const stateFolder = stateLayer ? upperOf(location) : join(ownRoot, "checkpoints");
    const isFixed = usersFolder !== undefined && usersFolder !== workingFolder;
    await mkdir(ownRoot);
    for (const folder of stateLayer ? [...covered, location] : covered) await makeLike(folder, upperOf);
    const shares = mayShare && [...state.values()].some((entry) => sizeOf(entry) >= SHARED_BYTES);
    await store.restore(state, stateFolder, shares);

    const local = [...state].filter(([path]) => !isObject(path));
    const removed = local.flatMap(([path, { type }]) => (type === "deleted" ? join(location, path) : []));
    const emptied = local.flatMap(([path, entry]) =>
      entry.type === "folder" && entry.emptied ? join(location, path) : [],
    );
    const mounts = await this.#mountsFor(slot, upperOf, removed, isFixed ? [location] : emptied);
    if (usersFolder && !stateLayer) mounts.push({ kind: "bind", source: stateFolder, target: location });
    mounts.push({ kind: "bind", source: ownRoot, target: root });

    const markEmptied = this.#emptiedMarker(new Set(emptied));
    const isInState = (path: string) => isUnder(join(workingFolder, path), location);
    return {
      mounts,
      root: ownRoot,
      privateFolders: shares ? [root, location, ...covered] : undefined,
      temporary: await this.#temporaryFor(ownRoot, stateLayer, upperOf),
      listState: () =>
        isFixed || !usersFolder ? listFolder(stateFolder) : markEmptied(listFolder(stateFolder, isNotTheProgramsOwn)),
      listOthers: () => listFolder(upperOf(workingFolder), (path) => isNotTheProgramsOwn(path) || isInState(path)),
      release: () => removeFolder(slot),
    };
  }

  async close(): Promise<[]> {
    return [];
  }

  /** A folder that was deleted and made again no longer shows the user's files. */
  #emptiedMarker(emptiedAtStart: Set<string>): (listing: Listing) => Listing {
    const answers = new Map<string, boolean>();
    return (listing) => {
      for (const [path, listed] of listing) {
        const real = join(this.location, path);
        if (listed === "deleted" || !listed.stats.isDirectory() || !existsSync(real)) continue;
        const identity = `${listed.stats.ino} ${listed.stats.birthtimeNs}`;
        if (!answers.has(identity))
          answers.set(identity, emptiedAtStart.has(real) || this.runner.isOpaque(listed.file));
        if (answers.get(identity)) listing.set(path, { ...listed, emptied: true });
      }
      return listing;
    };
  }

  async #mountsFor(
    slot: string,
    upperOf: (path: string) => string,
    removed: string[],
    emptied: string[],
  ): Promise<Mount[]> {
    const { scratch, usersFolder, workingFolder } = this.layout;
    // A layer hides the mounts under its folder, so each gets its own. Those of a fixed folder stay hidden.
    const isHidden = (point: string) =>
      usersFolder !== undefined && usersFolder !== workingFolder && isUnder(point, usersFolder);
    const isCovered = (path: string) => this.covered.some((folder) => path !== folder && isUnder(path, folder));
    const inner = mountPoints().filter((point) => isCovered(point) && !isHidden(point) && existsSync(point));
    const layers = [...this.covered, ...inner.filter((point) => statSync(point).isDirectory())];
    const within = (paths: string[], layer: string) =>
      paths
        .filter((path) => layers.findLast((each) => isUnder(path, each)) === layer)
        .map((path) => relative(layer, path));

    const mounts: Mount[] = [];
    for (const layer of layers) {
      await makeLike(layer, upperOf);
      const marks = { removed: within(removed, layer), emptied: within(emptied, layer) };
      mounts.push({
        kind: "overlay",
        source: layer,
        target: layer,
        upper: upperOf(layer),
        work: scratchFolder("work", slot),
        ...marks,
      });
    }
    for (const file of inner.filter((point) => !layers.includes(point)))
      mounts.push({ kind: "bind", source: file, target: file, readOnly: true });
    if (isCovered(scratch)) mounts.push({ kind: "bind", source: scratch, target: scratch });
    return mounts;
  }

  /** A rename cannot cross into a mount. So temporary files lie in the checkpoint's own, if they really share its disk. */
  async #temporaryFor(ownRoot: string, stateLayer: string | undefined, upperOf: (path: string) => string) {
    const { root, options } = this.layout;
    // On SageMaker they really are apart.
    if (options.sagemaker || root === ML_ROOT) return undefined;
    const sharesDisk = stateLayer && statSync(nearestFolder(this.location)).dev === statSync(tmpdir()).dev;
    if (sharesDisk) {
      await mkdir(upperOf(join(stateLayer, TEMPORARY)));
      // A socket's path must be short, and the user's folder may not be.
      await symlink(join(stateLayer, TEMPORARY), join(ownRoot, "tmp"));
    } else {
      await mkdir(join(ownRoot, "tmp"));
    }
    return join(root, "tmp");
  }
}

/** A layer's folder gives the merged one its mode. Its owner must always be able to fill it. */
async function makeLike(folder: string, upperOf: (path: string) => string): Promise<void> {
  await mkdir(upperOf(folder), { recursive: true });
  if (existsSync(folder)) await chmod(upperOf(folder), statSync(folder).mode | 0o700);
}

const nearestFolder = (path: string): string => (existsSync(path) ? path : nearestFolder(dirname(path)));

function outermost(folders: string[]): string[] {
  const all = [...new Set(folders)];
  return all.filter((folder) => !all.some((other) => other !== folder && isUnder(folder, other)));
}

/** A project's data and runs often lie on another disk, behind a link at its top. */
function linkedFrom(folder: string): string[] {
  const links = readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isSymbolicLink());
  const targets = links
    .map(({ name }) => join(folder, name))
    .filter(existsSync)
    .map((link) => realpathSync(link));
  return targets.filter((target) => statSync(target).isDirectory());
}

/** Outer ones first. */
function mountPoints(): string[] {
  const lines = readFileSync("/proc/self/mountinfo", "utf8").trim().split("\n");
  const unescaped = (text = "") =>
    text.replace(/\\(\d{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8)));
  return [...new Set(lines.map((line) => unescaped(line.split(" ")[4])))].sort();
}
