import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Runner } from "../../../hosts/runner.ts";
import { isUnder, type Listing, listFolder } from "../listing.ts";
import { isNotTheProgramsOwn, isSavedIn, type SavedFolders } from "./folders.ts";

/** Reads what one run has changed. Its layers keep each change at the path of the real file, under one folder. */
export class UpperLayer {
  /** By the identity of a folder. Finding out takes a process. */
  readonly #isOpaque = new Map<string, boolean>();

  constructor(
    private readonly top: string,
    private readonly emptiedAtStart: readonly string[],
    private readonly runner: Runner,
  ) {}

  pathOf(real: string): string {
    return join(this.top, real);
  }

  /** The changes under one of the user's folders, by their paths from it. */
  list(folder: string): Listing {
    const listing = listFolder(this.pathOf(folder), isNotTheProgramsOwn);
    const onTheWay = this.#markEmptied(listing, (path) => join(folder, path));
    // Deepest first. A folder of the user's is in the layer as soon as anything below it has been touched.
    const holders = new Set<string>();
    for (const path of [...listing.keys()].reverse())
      if (onTheWay.has(path) && !holders.has(path)) listing.delete(path);
      else holders.add(dirname(path));
    return listing;
  }

  /** The changes in these folders, by their whole paths. `temporary` is a folder that every run begins with. */
  listSaved(folders: SavedFolders, temporary?: string): Listing {
    const saved = Object.keys(folders).filter((folder) => folders[folder]);
    if (saved.length === 0) return new Map();
    const isWanted = (path: string) =>
      saved.some((folder) => isUnder(folder, path)) || (isSavedIn(folders, path) && !isNotTheProgramsOwn(path));
    const found = listFolder(this.top, (path) => !isWanted(`/${path}`));
    const listing: Listing = new Map([...found].map(([path, listed]) => [`/${path}`, listed]));
    for (const path of [...this.#markEmptied(listing, (each) => each), temporary ?? ""]) listing.delete(path);
    return listing;
  }

  /** A folder that was deleted and made again no longer shows the user's files. Returns the user's other folders. */
  #markEmptied(listing: Listing, realPathOf: (path: string) => string): Set<string> {
    const folders = [...listing].flatMap(([path, listed]) => {
      if (listed === "deleted" || !listed.stats.isDirectory() || !existsSync(`${realPathOf(path)}/`)) return [];
      return { path, listed, identity: `${listed.stats.ino} ${listed.stats.birthtimeNs}` };
    });
    const unknown = folders.filter(({ identity }) => !this.#isOpaque.has(identity));
    const answers = unknown.length > 0 ? this.runner.areOpaque(unknown.map(({ listed }) => listed.file)) : [];
    for (const [index, { path, identity }] of unknown.entries())
      this.#isOpaque.set(identity, Boolean(answers[index]) || this.emptiedAtStart.includes(realPathOf(path)));
    for (const { path, listed, identity } of folders)
      if (this.#isOpaque.get(identity)) listing.set(path, { ...listed, emptied: true });
    return new Set(folders.flatMap(({ path, identity }) => (this.#isOpaque.get(identity) ? [] : path)));
  }
}
