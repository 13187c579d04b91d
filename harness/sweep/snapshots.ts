import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { hasCode, SetupError } from "../base/errors.ts";
import { formatBytes } from "../base/wording.ts";

export type Entry = { mtime: number } & (
  | { type: "folder" }
  | { type: "link"; target: string }
  | { type: "file"; size: number; mode: number; chunks: string[] }
);

/** A folder at one moment: each path in it, in order, with what it was. */
export type Snapshot = Map<string, Entry>;

const CHUNK_BYTES = 2 ** 20;
const SPARE_BYTES = 256 * 2 ** 20;

/** What an entry holds, its time aside. */
function contentOf(entry: Entry | undefined): string | undefined {
  return entry?.type === "file"
    ? `${entry.size} ${entry.chunks}`
    : entry?.type === "link"
      ? `-> ${entry.target}`
      : entry?.type;
}

const digest = (data: string | Buffer) => createHash("sha256").update(data).digest("hex").slice(0, 32);

export const identityOf = (snapshot: Snapshot): string =>
  digest(JSON.stringify([...snapshot].map(([path, entry]) => [path, contentOf(entry)]).sort()));
export const sizeOf = (entry: Entry | undefined): number => (entry?.type === "file" ? entry.size : 0);
export const bytesIn = (snapshot: Snapshot): number =>
  [...snapshot.values()].reduce((sum, entry) => sum + sizeOf(entry), 0);

export function changedPaths(before: Snapshot, after: Snapshot): string[] {
  return [...new Set([...after.keys(), ...before.keys()])].filter(
    (path) => before.get(path) !== after.get(path) && contentOf(before.get(path)) !== contentOf(after.get(path)),
  );
}

/**
 * Copies of a folder, kept as chunks named by their content. What did not change is stored once, and so is the
 * beginning of a growing file. It is synchronous because the program is held meanwhile.
 */
export class SnapshotStore {
  /** By device, inode, size and times, so that an untouched file is not read again. */
  readonly #known = new Map<string, Entry>();
  readonly #stored = new Set<string>();
  readonly #buffer = Buffer.allocUnsafe(CHUNK_BYTES);

  constructor(private readonly folder: string) {}

  /** `touched` are files that may have changed within one tick of the file system's clock. */
  take(root: string, touched?: ReadonlySet<string>): Snapshot {
    // Another process's call may still be running, so the copy counts only if the folder stood still.
    for (let tries = 1; ; tries++) {
      try {
        const listed = list(root);
        const snapshot: Snapshot = new Map(
          [...listed].map(([path, stats]) => [path, this.#entry(join(root, path), stats, touched?.has(path) ?? false)]),
        );
        if (tries >= 20 || stampOf(listed) === stampOf(list(root))) return snapshot;
      } catch (error) {
        if (tries >= 20 || !hasCode(error, "ENOENT", "ENOTDIR")) throw error;
      }
    }
  }

  /** The same file, had its writing stopped at this size. */
  cut(entry: Entry & { type: "file" }, size: number): Entry {
    const whole = Math.floor(size / CHUNK_BYTES);
    const rest =
      size % CHUNK_BYTES
        ? [this.#put(fs.readFileSync(join(this.folder, entry.chunks[whole] as string)).subarray(0, size % CHUNK_BYTES))]
        : [];
    return { ...entry, size, chunks: [...entry.chunks.slice(0, whole), ...rest] };
  }

  async restore(snapshot: Snapshot, root: string): Promise<void> {
    await fs.promises.mkdir(root, { recursive: true });
    requireSpace(root, bytesIn(snapshot));
    for (const [name, entry] of snapshot) {
      const path = join(root, name);
      fs.mkdirSync(entry.type === "folder" ? path : dirname(path), { recursive: true });
      if (entry.type === "link") fs.symlinkSync(entry.target, path);
      if (entry.type === "file") await fs.promises.writeFile(path, this.#read(entry.chunks), { mode: entry.mode });
    }
    // Last, because filling a folder changes its time.
    for (const [name, { mtime }] of snapshot) fs.lutimesSync(join(root, name), mtime, mtime);
  }

  async *#read(chunks: string[]): AsyncGenerator<Buffer> {
    for (const chunk of chunks) yield await fs.promises.readFile(join(this.folder, chunk));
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
    const name = digest(bytes);
    if (this.#stored.has(name)) return name;
    requireSpace(this.folder, bytes.length);
    fs.writeFileSync(join(this.folder, name), bytes);
    this.#stored.add(name);
    return name;
  }
}

export function requireSpace(folder: string, bytes: number): void {
  const { bavail, bsize } = fs.statfsSync(folder);
  if (bavail * bsize > bytes + SPARE_BYTES) return;
  const amounts = `${formatBytes(bavail * bsize)} is free, and ${formatBytes(bytes + SPARE_BYTES)} is needed`;
  throw new SetupError(
    `The sweep would fill the disk of ${folder}: ${amounts}. Point TMPDIR at a larger one, lower --jobs, or use a smaller model.`,
  );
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
