import { existsSync } from "node:fs";
import { mkdir, rename, rm, rmdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { digestOfFile } from "../../../base/digest.ts";
import { hasCode, InputError, messageOf } from "../../../base/errors.ts";
import type { RunEnd, Runner } from "../../../hosts/runner.ts";
import {
  type Kept,
  makeShelf,
  moveToKept,
  putBackNoted,
  removeIfEmpty,
  setAside,
  shelfFor,
  stagingFor,
} from "../../../hosts/set-aside.ts";
import { isUnder, type Listed, listFolder } from "../listing.ts";
import { EMPTY_STATE, type State } from "../state.ts";
import { CopiedFolders } from "./copy.ts";
import { namesIn } from "./copy-plan.ts";
import type { FolderSlot, Folders, Layout } from "./folders.ts";

/**
 * The last resort, for a program that must find its fixed folder at the real path on a system with no mounts. Files
 * that the user has there wait beside it, which takes `--unprotected`. Another process may write there meanwhile, so
 * only what is known to be a run's is deleted. Everything else is as in a copy.
 */
export class InPlaceFolders implements Folders {
  readonly protection: CopiedFolders["protection"];
  readonly workingFolder: string;
  /** The digests of the files that were kept. A second file like one of them need not be. */
  readonly #keptContent = new Set<string>();
  #keptIn?: string;

  private constructor(
    private readonly layout: Layout,
    readonly location: string,
    private readonly copy: CopiedFolders,
    private readonly unlock?: () => void,
  ) {
    this.workingFolder = copy.workingFolder;
    this.protection = { ...copy.protection, setAside: { folder: location, shelf: shelfFor(location) } };
  }

  static async open(layout: Layout, folder: string, runner: Runner): Promise<InPlaceFolders> {
    if (namesIn(folder)?.length && !layout.options.unprotected && !existsSync(shelfFor(folder)))
      throw new InputError(
        `This system gives no private mounts, so the program can only be given the real ${folder}, which is not empty. Put {checkpoint_dir} in the command, or name a folder that is new. --unprotected moves the files aside until the sweep ends, and no other job may use the folder meanwhile.`,
      );
    let unlock: (() => void) | undefined;
    try {
      await mkdir(dirname(folder), { recursive: true });
      await makeShelf(folder, layout.scratch);
      unlock = await runner.lock(shelfFor(folder));
      await setAside(folder);
      const copy = await CopiedFolders.open({ ...layout, usersFolder: undefined }, runner, folder);
      return new InPlaceFolders(layout, folder, copy, unlock);
    } catch (error) {
      await putBackNoted(layout.scratch, true);
      unlock?.();
      throw new InputError(await whyNotSetAside(error, folder, runner), { cause: error });
    }
  }

  async restore(state: State): Promise<FolderSlot> {
    const { location } = this;
    // It is built and listed out of reach, so that nothing of another process is taken for a part of it.
    const staged = stagingFor(location);
    await this.layout.store.restore(state, staged);
    const restored = new Set([...listFolder(staged).values()].map(identityOf));
    await rename(staged, location).catch(async (error) => {
      await this.#refuseIfShared(await moveToKept(location));
      throw error;
    });
    const rest = await this.copy.restore(EMPTY_STATE);
    return {
      ...rest,
      listState: () => listFolder(location),
      release: (end) => this.#clear(restored, end).finally(rest.release),
    };
  }

  /** Landlock would hold the interpreter to a folder that each run makes anew. */
  async forImports() {
    return this.protection.guards === "all" ? undefined : { world: {} };
  }

  async close(): Promise<Kept[]> {
    const kept = await putBackNoted(this.layout.scratch, true);
    this.unlock?.();
    return this.#keptIn ? [{ folder: this.location, at: dirname(this.#keptIn), are: "later" }, ...kept] : kept;
  }

  /** Takes the whole folder away in one rename, and then deletes from it what is surely the run's. */
  async #clear(restored: Set<string | undefined>, end: RunEnd | undefined): Promise<void> {
    const left = await moveToKept(this.location);
    if (!left) return;
    const made = new Set(end?.made);
    const isTheRuns = (path: string, listed: Listed) =>
      restored.has(identityOf(listed)) ||
      made.has(path) ||
      Boolean(end?.renamedTo?.some((each) => isUnder(path, each)));
    for (const [path, listed] of [...listFolder(left)].reverse()) {
      if (listed === "deleted") continue;
      if (listed.stats.isDirectory()) await rmdir(listed.file).catch(() => {});
      else if (isTheRuns(path, listed) || (!end?.made && (await this.#isKeptAlready(path, listed))))
        await rm(listed.file);
    }
    if (await removeIfEmpty(left)) return;
    this.#keptIn = left;
    if (end?.made) await this.#refuseIfShared(left);
  }

  async #isKeptAlready(path: string, { file, stats }: Exclude<Listed, "deleted">): Promise<boolean> {
    // An empty file may be one that another process has just opened.
    if (!stats.isFile() || stats.size === 0n) return false;
    const content = `${path} ${await digestOfFile(file)}`;
    const isKept = this.#keptContent.has(content);
    this.#keptContent.add(content);
    return isKept;
  }

  async #refuseIfShared(keptAt: string | undefined): Promise<void> {
    if (!keptAt) return;
    throw new InputError(
      `Another process writes to ${this.location}, so the sweep has stopped. What it wrote meanwhile is in ${keptAt}. Sweep when it has ended, or give the program another folder.`,
    );
  }
}

/** A rename keeps all of these. */
function identityOf(listed: Listed): string | undefined {
  return listed === "deleted" ? undefined : `${listed.stats.ino} ${listed.stats.size} ${listed.stats.mtimeNs}`;
}

async function whyNotSetAside(error: unknown, folder: string, runner: Runner): Promise<string> {
  const shelf = shelfFor(folder);
  const instead = "Put {checkpoint_dir} in the command instead";
  if (hasCode(error, "EBUSY", "EXDEV"))
    return `${folder} is a mount point, so without private mounts its files cannot be set aside. ${instead}, or have the program save into a folder inside it.`;
  if (hasCode(error, "EACCES", "EPERM", "EROFS"))
    return `${dirname(folder)} cannot be written, so without private mounts the files of ${folder} cannot be set aside. ${instead}.`;
  if (!hasCode(error, "EEXIST") || !existsSync(shelf))
    return `Cannot set ${folder} aside: ${messageOf(error)}. ${instead}.`;
  const unlock = await runner.lock(shelf);
  unlock?.();
  if (!unlock) return `Another sweep is using ${folder}. Wait for it to end.`;
  return `A sweep of ${folder} was cut off, and its earlier files are in ${join(shelf, "files")}. Run \`spotcheck clean\`, or move them back and remove ${shelf}.`;
}
