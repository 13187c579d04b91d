import { createHash } from "node:crypto";
import { memoize } from "../../base/memoize.ts";

export type Entry = Readonly<
  { mtime: number } /** One that is `emptied` hides what the user's folder of that name holds. */ & (
    | { type: "folder"; emptied?: boolean }
    /** A file or object of the user's that the run deleted. */
    | { type: "deleted" }
    | { type: "link"; target: string }
    | { type: "file"; size: number; mode: number; chunks: readonly string[]; headers?: Record<string, string> }
  )
>;

export type FileEntry = Entry & { type: "file" };

/**
 * A checkpoint at one moment: each path, after its folder, with what it was. An object's path is its `s3://` URI, and that of
 * a file outside the checkpoint folder is absolute.
 */
export type State = ReadonlyMap<string, Entry>;

export const EMPTY_STATE: State = new Map();

export const isObject = (path: string): boolean => path.startsWith("s3://");

export const isElsewhere = (path: string): boolean => path.startsWith("/");

export const partOf = (state: State, has: (path: string) => boolean): State =>
  new Map([...state].filter(([path]) => has(path)));

export const holds = (state: State, path: string): boolean => state.has(path) && state.get(path)?.type !== "deleted";

/** A file's content is kept in pieces of this size, each under its digest. */
export const CHUNK_BYTES = 2 ** 20;

/** A restored file of this size or more is linked to, where a run can be given its own before it changes it. */
export const SHARED_BYTES = 4 * CHUNK_BYTES;

/** What an entry holds, its time aside. An object's tags or metadata may be what marks a save as finished. */
function contentOf(entry: Entry | undefined): string | undefined {
  if (entry?.type === "file")
    return `${entry.size} ${entry.chunks}${entry.headers ? JSON.stringify(entry.headers) : ""}`;
  if (entry?.type === "folder" && entry.emptied) return "emptied";
  return entry?.type === "link" ? `-> ${entry.target}` : entry?.type;
}

export const digestOf = (data: string | Buffer): string => createHash("sha256").update(data).digest("hex").slice(0, 32);

/** States share the entries that did not change, and a plan is made several times. */
const hashes = new WeakMap<Entry, { path: string; hash: bigint }>();

function hashOf(path: string, entry: Entry): bigint {
  const known = hashes.get(entry);
  if (known?.path === path) return known.hash;
  const hash = BigInt(`0x${digestOf(JSON.stringify([path, contentOf(entry)]))}`);
  hashes.set(entry, { path, hash });
  return hash;
}

/** The same for two states that hold the same. */
export const identityOf = memoize((state: State) => {
  let sum = 0n;
  for (const [path, entry] of state) sum += hashOf(path, entry);
  return sum.toString(16);
});

export const sizeOf = (entry: Entry | undefined): number => (entry?.type === "file" ? entry.size : 0);

export function bytesIn(state: State): number {
  let bytes = 0;
  for (const entry of state.values()) bytes += sizeOf(entry);
  return bytes;
}

export function changedPaths(before: State, after: State): string[] {
  const changed: string[] = [];
  for (const [path, entry] of after) {
    const old = before.get(path);
    if (old !== entry && contentOf(old) !== contentOf(entry)) changed.push(path);
  }
  for (const path of before.keys()) if (!after.has(path)) changed.push(path);
  return changed;
}

/** The same file, had its writing stopped at this size. Its last chunk is cut when it is restored. */
export function cutTo(entry: FileEntry, size: number): Entry {
  return { ...entry, size, chunks: entry.chunks.slice(0, Math.ceil(size / CHUNK_BYTES)) };
}
