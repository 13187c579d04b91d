import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { hasCode } from "../../base/errors.ts";
import { type Listed, type Listing, stampOf, stampOfAll } from "./listing.ts";
import { requireSpace } from "./space.ts";
import { bytesIn, CHUNK_BYTES, digestOf, type Entry, isObject, type State } from "./state.ts";

/**
 * Copies of a folder, kept as chunks named by their content. What did not change is stored once, and so is the
 * beginning of a growing file. It is synchronous because the program is held meanwhile.
 */
export class StateStore {
  /** By device, inode, size and times, so that an untouched file is not read again. */
  readonly #known = new Map<string | undefined, Entry & { type: "file" }>();
  readonly #stored = new Set<string>();
  readonly #buffer = Buffer.allocUnsafe(CHUNK_BYTES);

  constructor(private readonly folder: string) {}

  /** `touched` are files that may have changed within one tick of the file system's clock. */
  take(list: () => Listing, touched?: ReadonlySet<string>): State {
    // Another process's call may still be running, so the copy counts only if the folder stood still.
    for (let tries = 1; ; tries++) {
      try {
        const listing = list();
        const state: State = new Map(
          [...listing].map(([path, listed]) => [path, this.#entry(listed, touched?.has(path))]),
        );
        if (tries >= 20 || stampOfAll(listing) === stampOfAll(list())) return state;
      } catch (error) {
        if (tries >= 20 || !hasCode(error, "ENOENT", "ENOTDIR")) throw error;
      }
    }
  }

  /** The beginning of a file. */
  head(entry: Entry | undefined): Buffer {
    const [chunk] = entry?.type === "file" ? entry.chunks : [];
    return chunk ? fs.readFileSync(join(this.folder, chunk)) : Buffer.alloc(0);
  }

  /** Writes a state's files into a folder. What it marks as deleted is the caller's to remove. */
  async restore(state: State, root: string): Promise<void> {
    await fs.promises.mkdir(root, { recursive: true });
    requireSpace(root, bytesIn(state));
    const local = [...state].filter(([name]) => !isObject(name));
    for (const [name, entry] of local) {
      const path = join(root, name);
      fs.mkdirSync(entry.type === "folder" ? path : dirname(path), { recursive: true });
      if (entry.type === "link") fs.symlinkSync(entry.target, path);
      if (entry.type === "file") await this.restoreFile(entry, path);
    }
    // Last, because filling a folder changes its time.
    for (const [name, { type, mtime }] of local) if (type !== "deleted") fs.lutimesSync(join(root, name), mtime, mtime);
  }

  async restoreFile(entry: Entry & { type: "file" }, path: string): Promise<void> {
    // It never writes through a link, which could lead to a file of the user's.
    await fs.promises.writeFile(path, this.#read(entry), { mode: entry.mode, flag: "wx" });
    await fs.promises.utimes(path, entry.mtime, entry.mtime);
  }

  async *#read({ chunks, size }: Entry & { type: "file" }): AsyncGenerator<Buffer> {
    for (const [index, chunk] of chunks.entries()) {
      const bytes = await fs.promises.readFile(join(this.folder, chunk));
      yield bytes.subarray(0, size - index * CHUNK_BYTES);
    }
  }

  #entry(listed: Listed, isTouched = false): Entry {
    if (listed === "deleted") return { type: "deleted", mtime: 0 };
    const { file, stats, emptied, headers } = listed;
    const mtime = Number(stats.mtimeNs) / 1e9;
    if (stats.isDirectory()) return { type: "folder", mtime, emptied };
    if (stats.isSymbolicLink()) return { type: "link", target: fs.readlinkSync(file), mtime };
    const stamp = stampOf(listed);
    const known = !isTouched && this.#known.get(stamp);
    const size = Number(stats.size);
    const entry: Entry & { type: "file" } = known || {
      type: "file",
      size,
      mode: Number(stats.mode) & 0o777,
      chunks: this.#store(file, size),
      mtime,
    };
    this.#known.set(stamp, entry);
    return headers ? { ...entry, headers } : entry;
  }

  #store(path: string, size: number): string[] {
    const file = fs.openSync(path, "r");
    try {
      return Array.from({ length: Math.ceil(size / CHUNK_BYTES) }, (_, index) => {
        const length = fs.readSync(
          file,
          this.#buffer,
          0,
          Math.min(CHUNK_BYTES, size - index * CHUNK_BYTES),
          index * CHUNK_BYTES,
        );
        return this.#put(this.#buffer.subarray(0, length));
      });
    } finally {
      fs.closeSync(file);
    }
  }

  #put(bytes: Buffer): string {
    const name = digestOf(bytes);
    if (this.#stored.has(name)) return name;
    requireSpace(this.folder, bytes.length);
    fs.writeFileSync(join(this.folder, name), bytes);
    this.#stored.add(name);
    return name;
  }
}
