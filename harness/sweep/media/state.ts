import { createHash } from "node:crypto";

export type Entry = Readonly<
  { mtime: number } & (
    | { type: "folder" }
    | { type: "link"; target: string }
    | { type: "file"; size: number; mode: number; chunks: readonly string[] }
  )
>;

/** A checkpoint's files at one moment: each path, in order, with what it was. */
export type State = ReadonlyMap<string, Entry>;

export const EMPTY_STATE: State = new Map();

/** A file's content is kept in pieces of this size, each under its digest. */
export const CHUNK_BYTES = 2 ** 20;

/** What an entry holds, its time aside. */
function contentOf(entry: Entry | undefined): string | undefined {
  if (entry?.type === "file") return `${entry.size} ${entry.chunks}`;
  return entry?.type === "link" ? `-> ${entry.target}` : entry?.type;
}

export const digestOf = (data: string | Buffer): string => createHash("sha256").update(data).digest("hex").slice(0, 32);

/** The same for two states that hold the same. */
export const identityOf = (state: State): string =>
  digestOf(JSON.stringify([...state].map(([path, entry]) => [path, contentOf(entry)]).sort()));

export const sizeOf = (entry: Entry | undefined): number => (entry?.type === "file" ? entry.size : 0);

export const bytesIn = (state: State): number => [...state.values()].reduce((sum, entry) => sum + sizeOf(entry), 0);

export function changedPaths(before: State, after: State): string[] {
  return [...new Set([...after.keys(), ...before.keys()])].filter(
    (path) => before.get(path) !== after.get(path) && contentOf(before.get(path)) !== contentOf(after.get(path)),
  );
}

/** The same file, had its writing stopped at this size. Its last chunk is cut when it is restored. */
export function cutTo(entry: Entry & { type: "file" }, size: number): Entry {
  return { ...entry, size, chunks: entry.chunks.slice(0, Math.ceil(size / CHUNK_BYTES)) };
}

/** A name with its digits aside: what two saves' files have in common. */
export const patternOf = (path: string): string => path.replace(/\d+/g, "#");
