import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { nameOfWhole } from "../../base/content-names.ts";
import { hasCode, ignoring } from "../../base/errors.ts";
import { Chunks, type Origin } from "./chunks.ts";
import { type Listed, type Listing, stampOf } from "./listing.ts";
import { requireSpace } from "./space.ts";
import { bytesIn, CHUNK_BYTES, type Entry, type FileEntry, isObject, SHARED_BYTES, type State } from "./state.ts";

/** What a traced run has done since its state was last taken. */
export interface Since {
  /** The files that may have changed within one tick of the file system's clock. */
  touched: ReadonlySet<string>;
  /** No byte that a file held then has changed. */
  keptBytes: boolean;
  /** That state, if nothing but the touched files can have changed. */
  state?: State;
}

const standsStill = (listed: Exclude<Listed, "deleted">) =>
  stampOf(listed) === stampOf({ file: listed.file, stats: fs.lstatSync(listed.file, { bigint: true }) });

/**
 * Copies of a folder, kept as chunks named by their content. What did not change is stored once, and so is the
 * beginning of a growing file. Taking one is synchronous because the program is held meanwhile.
 */
export class StateStore {
  /** By device, inode, size and times, so that an untouched file is not read again. */
  readonly #known = new Map<string | undefined, FileEntry>();
  /** The last that was seen of each large file, so that only what it has gained is read. */
  readonly #latest = new Map<string, FileEntry>();
  readonly #chunks: Chunks;
  readonly #buffer = Buffer.allocUnsafe(CHUNK_BYTES);

  constructor(folder: string) {
    this.#chunks = new Chunks(folder);
  }

  take(list: () => Listing, since?: Since): State {
    // Another process's call may still be running, so the copy counts only if the folders, and the files that were read,
    // stood still.
    for (let tries = 1; ; tries++) {
      try {
        const listing = list();
        const state = new Map<string, Entry>();
        const unsure: Exclude<Listed, "deleted">[] = [];
        for (const [path, listed] of listing) {
          const isKnown = listed === "deleted" || (this.#known.has(stampOf(listed)) && !since?.touched.has(path));
          if (!isKnown) unsure.push(listed);
          state.set(path, this.#entry(path, listed, since));
        }
        if (tries >= 20 || unsure.every(standsStill)) return state;
      } catch (error) {
        if (tries >= 20 || !hasCode(error, "ENOENT", "ENOTDIR")) throw error;
      }
    }
  }

  /**
   * The state after `since`, at a cost that goes by the touched files alone. `folders` says where the files of each
   * folder lie. Nothing, unless each of them is a plain file or is gone.
   */
  takeTouched(since: Since, folders: ReadonlyMap<string, string>): { state: State; listing: Listing } | undefined {
    if (!since.state) return undefined;
    const state = new Map(since.state);
    const listing: Listing = new Map();
    for (const path of since.touched) {
      const folder = folders.get(dirname(path));
      if (folder === undefined || (state.get(path)?.type ?? "file") !== "file") return undefined;
      const file = join(folder, basename(path));
      try {
        const stats = fs.lstatSync(file, { bigint: true, throwIfNoEntry: false });
        if (stats && !stats.isFile()) return undefined;
        if (stats) state.set(path, this.#entry(path, { file, stats }, since));
        else state.delete(path);
        if (stats) listing.set(path, { file, stats });
      } catch {
        // Another process is changing it.
        return undefined;
      }
    }
    return { state, listing };
  }

  /** The `nameOfWhole` of a file that was recorded as it is now. */
  contentNameOf(listed: Listed): string | undefined {
    const entry = this.#known.get(stampOf(listed));
    return entry && nameOfWhole(entry.size, entry.chunks);
  }

  /** One of an entry's `chunks`, which lasts until the store is next used. */
  piece(name: string): Buffer {
    return this.#chunks.get(name, this.#buffer);
  }

  /** Takes a piece from another store, and returns its name. */
  addPiece(bytes: Buffer, origin: Origin): string {
    return this.#chunks.put(bytes, origin);
  }

  /** The beginning of a file. */
  head(entry: Entry | undefined): Buffer {
    if (entry?.type !== "file" || !entry.chunks[0]) return Buffer.alloc(0);
    return this.#chunks.get(entry.chunks[0], Buffer.allocUnsafe(Math.min(entry.size, CHUNK_BYTES)));
  }

  /**
   * Writes a state's files into a folder. What it marks as deleted is the caller's to remove. With `mayShare`, large
   * files are hard links, which nothing may then write to.
   */
  async restore(state: State, root: string, mayShare = false): Promise<void> {
    await fs.promises.mkdir(root, { recursive: true });
    requireSpace(root, bytesIn(state));
    const local = [...state].filter(([name]) => !isObject(name));
    const made = new Set<string>();
    for (const [name, entry] of local) {
      const path = join(root, name);
      const folder = entry.type === "folder" ? path : dirname(path);
      if (!made.has(folder)) fs.mkdirSync(folder, { recursive: true });
      made.add(folder);
      if (entry.type === "link") fs.symlinkSync(entry.target, path);
      if (entry.type !== "file") continue;
      const isLinked = mayShare && entry.size >= SHARED_BYTES && (await this.#link(entry, path));
      if (!isLinked) await this.restoreFile(entry, path);
      if (entry.size >= CHUNK_BYTES)
        this.#known.set(stampOf({ file: path, stats: fs.lstatSync(path, { bigint: true }) }), entry);
    }
    // Last, because filling a folder changes its time.
    for (const [name, { type, mtime }] of local)
      if (type === "folder" || type === "link") fs.lutimesSync(join(root, name), mtime, mtime);
  }

  restoreFile(entry: FileEntry, path: string): Promise<void> {
    return this.#chunks.write(entry, path);
  }

  async #link(entry: FileEntry, path: string): Promise<boolean> {
    const whole = this.#chunks.wholeOf(entry);
    const link = (from: string) => fs.promises.link(from, path).then(() => true);
    return Boolean(whole && (await link(whole).catch(ignoring("EXDEV", "EPERM", "EMLINK", "ENOTSUP"))));
  }

  #entry(path: string, listed: Listed, since?: Since): Entry {
    if (listed === "deleted") return { type: "deleted", mtime: 0 };
    const { file, stats, emptied, headers } = listed;
    const mtime = Number(stats.mtimeNs) / 1e9;
    if (stats.isDirectory()) return { type: "folder", mtime, emptied };
    if (stats.isSymbolicLink()) return { type: "link", target: fs.readlinkSync(file), mtime };
    const stamp = stampOf(listed);
    const isTouched = since?.touched.has(path);
    let entry = isTouched ? undefined : this.#known.get(stamp);
    if (!entry) {
      const size = Number(stats.size);
      const identity = `${stats.dev} ${stats.ino} ${stats.birthtimeNs}`;
      const earlier = isTouched && since?.keptBytes ? this.#latest.get(identity) : undefined;
      const kept =
        earlier && earlier.size <= size ? earlier.chunks.slice(0, Math.floor(earlier.size / CHUNK_BYTES)) : [];
      entry = {
        type: "file",
        size,
        mode: Number(stats.mode) & 0o777,
        chunks: this.#store(file, identity, size, kept),
        mtime,
      };
      this.#known.set(stamp, entry);
      if (size >= CHUNK_BYTES) this.#latest.set(identity, entry);
      else this.#latest.delete(identity);
    }
    return headers ? { ...entry, headers } : entry;
  }

  /** `kept` are the chunks that it is known to begin with. */
  #store(path: string, identity: string, size: number, kept: readonly string[]): string[] {
    const chunks = [...kept];
    const file = fs.openSync(path, "r");
    try {
      for (let start = kept.length * CHUNK_BYTES; start < size; start += CHUNK_BYTES) {
        const length = fs.readSync(file, this.#buffer, 0, Math.min(CHUNK_BYTES, size - start), start);
        chunks.push(this.#chunks.put(this.#buffer.subarray(0, length), [identity, chunks.length]));
      }
    } finally {
      fs.closeSync(file);
    }
    return chunks;
  }
}
