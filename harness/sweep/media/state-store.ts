import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { hasCode } from "../../base/errors.ts";
import { requireSpace } from "./space.ts";
import { bytesIn, CHUNK_BYTES, digestOf, type Entry, type State } from "./state.ts";

/**
 * Copies of a folder, kept as chunks named by their content. What did not change is stored once, and so is the
 * beginning of a growing file. It is synchronous because the program is held meanwhile.
 */
export class StateStore {
  /** By device, inode, size and times, so that an untouched file is not read again. */
  readonly #known = new Map<string, Entry>();
  readonly #stored = new Set<string>();
  readonly #buffer = Buffer.allocUnsafe(CHUNK_BYTES);

  constructor(private readonly folder: string) {}

  /** `touched` are files that may have changed within one tick of the file system's clock. */
  take(root: string, touched?: ReadonlySet<string>): State {
    // Another process's call may still be running, so the copy counts only if the folder stood still.
    for (let tries = 1; ; tries++) {
      try {
        const listed = list(root);
        const state: State = new Map(
          [...listed].map(([path, stats]) => [path, this.#entry(join(root, path), stats, touched?.has(path) ?? false)]),
        );
        if (tries >= 20 || stampOf(listed) === stampOf(list(root))) return state;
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

  async restore(state: State, root: string): Promise<void> {
    await fs.promises.mkdir(root, { recursive: true });
    requireSpace(root, bytesIn(state));
    for (const [name, entry] of state) {
      const path = join(root, name);
      fs.mkdirSync(entry.type === "folder" ? path : dirname(path), { recursive: true });
      if (entry.type === "link") fs.symlinkSync(entry.target, path);
      if (entry.type === "file") await fs.promises.writeFile(path, this.#read(entry), { mode: entry.mode });
    }
    // Last, because filling a folder changes its time.
    for (const [name, { mtime }] of state) fs.lutimesSync(join(root, name), mtime, mtime);
  }

  async *#read({ chunks, size }: Entry & { type: "file" }): AsyncGenerator<Buffer> {
    for (const [index, chunk] of chunks.entries()) {
      const bytes = await fs.promises.readFile(join(this.folder, chunk));
      yield bytes.subarray(0, size - index * CHUNK_BYTES);
    }
  }

  #entry(path: string, stats: fs.BigIntStats, isTouched: boolean): Entry {
    const mtime = Number(stats.mtimeNs) / 1e9;
    if (stats.isDirectory()) return { type: "folder", mtime };
    if (stats.isSymbolicLink()) return { type: "link", target: fs.readlinkSync(path), mtime };
    const known = !isTouched && this.#known.get(stamp(stats));
    if (known) return known;
    const size = Number(stats.size);
    const entry: Entry = {
      type: "file",
      size,
      mode: Number(stats.mode) & 0o777,
      chunks: this.#store(path, size),
      mtime,
    };
    this.#known.set(stamp(stats), entry);
    return entry;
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

/** Changes whenever anything in the folder does. */
export function stampOfFolder(root: string): string {
  try {
    return stampOf(list(root));
  } catch {
    return "changing";
  }
}

const stamp = ({ dev, ino, size, mtimeNs, ctimeNs }: fs.BigIntStats) => `${dev} ${ino} ${size} ${mtimeNs} ${ctimeNs}`;
const stampOf = (listed: Map<string, fs.BigIntStats>) =>
  [...listed].map(([path, stats]) => `${path} ${stamp(stats)}`).join("\n");

function list(root: string, prefix = "", found = new Map<string, fs.BigIntStats>()): Map<string, fs.BigIntStats> {
  for (const name of fs.existsSync(root) ? fs.readdirSync(join(root, prefix)).sort() : []) {
    const stats = fs.lstatSync(join(root, prefix, name), { bigint: true });
    if (stats.isFile() || stats.isDirectory() || stats.isSymbolicLink()) found.set(prefix + name, stats);
    if (stats.isDirectory()) list(root, `${prefix}${name}/`, found);
  }
  return found;
}

/** The files under a folder. A stamp changes when its file is written. */
export function listFiles(root: string): Map<string, { inode: bigint; stamp: string }> {
  const files = [...list(root)].filter(([, stats]) => stats.isFile());
  return new Map(files.map(([path, stats]) => [path, { inode: stats.ino, stamp: stamp(stats) }]));
}
