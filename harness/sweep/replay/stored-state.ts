import { createReadStream, lstatSync } from "node:fs";
import { mkdir, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { filesIn, type Listing, listFolder } from "../media/listing.ts";
import { holds, isElsewhere, isObject, partOf, type State } from "../media/state.ts";
import type { StateStore } from "../media/state-store.ts";

const FILES = "state";
/** Holds the files that lay outside the checkpoint folder, at their whole paths. */
const ELSEWHERE = "elsewhere";
const OBJECTS = "objects";
const PIECE_BYTES = 16 * 2 ** 20;

/** Takes and gives a file's bytes as one character each. */
type Recode = (bytes: string) => string;

/** What of a state a plain folder cannot hold. */
export interface StateNotes {
  deleted?: string[];
  emptied?: string[];
  /** The entries under `elsewhere/`, which also has the folders on the way to them. */
  elsewhere?: string[];
  /** The body of each is the file under `objects/` that is named by its place here. */
  objects?: { uri: string; headers?: Record<string, string> }[];
  /** The files in which a secret was replaced by the name of its variable. */
  masked?: string[];
}

export async function storeState(folder: string, state: State, store: StateStore, conceal: Recode) {
  const local = partOf(state, (path) => !isElsewhere(path));
  await store.restore(local, join(folder, FILES));
  const elsewhere = [...state.keys()].filter((path) => isElsewhere(path) && holds(state, path));
  if (elsewhere.length > 0) await store.restore(partOf(state, isElsewhere), join(folder, ELSEWHERE));
  const entries = [...state];
  const objects = entries.flatMap(([uri, entry]) => (isObject(uri) && entry.type === "file" ? { uri, entry } : []));
  if (objects.length > 0) await mkdir(join(folder, OBJECTS));
  for (const [index, { entry }] of objects.entries())
    await store.restoreFile(entry, join(folder, OBJECTS, String(index)));

  const masked: string[] = [];
  for (const [path, { file }] of filesIn(listFolder(folder))) {
    if (!(await wouldChange(file, conceal))) continue;
    await copyChanged(file, join(folder, "concealing"), conceal);
    await rename(join(folder, "concealing"), file);
    masked.push(path);
  }
  return {
    deleted: entries.flatMap(([path, { type }]) => (type === "deleted" ? path : [])),
    emptied: entries.flatMap(([path, entry]) => (entry.type === "folder" && entry.emptied ? path : [])),
    elsewhere,
    objects: objects.map(({ uri, entry }) => ({ uri, headers: entry.headers })),
    masked,
  } satisfies StateNotes;
}

/** A file's bytes as one character each, cut only after a byte that no secret and no slot holds. */
async function* piecesOf(file: string): AsyncGenerator<string> {
  let rest = "";
  for await (const chunk of createReadStream(file, { encoding: "latin1", highWaterMark: PIECE_BYTES })) {
    rest += chunk;
    if (rest.length < PIECE_BYTES) continue;
    const end = ["\0\0\0\0", "\x7f", "\n"].map((mark) => rest.lastIndexOf(mark) + 1).find(Boolean) ?? rest.length;
    yield rest.slice(0, end);
    rest = rest.slice(end);
  }
  yield rest;
}

async function wouldChange(file: string, change: Recode): Promise<boolean> {
  for await (const piece of piecesOf(file)) if (change(piece) !== piece) return true;
  return false;
}

async function copyChanged(file: string, copy: string, change: Recode): Promise<void> {
  async function* changed() {
    for await (const piece of piecesOf(file)) yield Buffer.from(change(piece), "latin1");
  }
  await writeFile(copy, changed(), { mode: 0o600 });
}

/** Files that held a secret get it back in a copy under `scratch`. */
export async function loadState(folder: string, notes: StateNotes, store: StateStore, scratch: string, reveal: Recode) {
  const { deleted = [], emptied = [], elsewhere = [], objects = [], masked = [] } = notes;
  const revealed = new Map<string, string>();
  for (const [index, path] of masked.entries()) {
    const copy = join(scratch, `revealed-${index}`);
    await copyChanged(join(folder, path), copy, reveal);
    revealed.set(join(folder, path), copy);
  }
  const listedAt = (stored: string) => {
    const file = revealed.get(stored) ?? stored;
    return { file, stats: lstatSync(file, { bigint: true }) };
  };
  const listing: Listing = new Map();
  for (const path of [...listFolder(join(folder, FILES)).keys(), ...elsewhere])
    listing.set(path, {
      ...listedAt(join(folder, isElsewhere(path) ? ELSEWHERE : FILES, path)),
      emptied: emptied.includes(path) || undefined,
    });
  for (const path of deleted) listing.set(path, "deleted");
  for (const [index, { uri, headers }] of objects.entries())
    listing.set(uri, { ...listedAt(join(folder, OBJECTS, String(index))), headers });
  return store.take(() => listing);
}
