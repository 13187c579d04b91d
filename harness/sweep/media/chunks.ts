import * as fs from "node:fs";
import { join } from "node:path";
import { nameOfPiece } from "../../base/content-names.ts";
import { SetupError } from "../../base/errors.ts";
import { requireSpace } from "./space.ts";
import { CHUNK_BYTES, type FileEntry } from "./state.ts";

/** A save may have thousands of small files, and each restart needs them all. */
const SMALL_BYTES = 4096;
const MOST_BYTES_IN_MEMORY = 16 * 2 ** 20;

/** The new pieces of one recorded file, each at its own place. So it can become that file with no second copy. */
interface Pack {
  path: string;
  pieces: ({ name: string; length: number } | undefined)[];
  /** Once restarts link to it, nothing may change it. */
  whole?: { entry: string; stamp: string };
}

/** Which file a piece is of, and which of its pieces it is. */
export type Origin = [file: string, index: number];

/** The content of recorded files, each piece once. */
export class Chunks {
  readonly #places = new Map<string, { pack: Pack; index: number; length: number }>();
  /** The newest of each file. */
  readonly #packs = new Map<string, Pack>();
  #packCount = 0;
  /** As text of one character for each byte, since a buffer weighs more than a small file does. */
  readonly #inMemory = new Map<string, string>();
  #bytesInMemory = 0;

  constructor(private readonly folder: string) {}

  /** Returns its name. */
  put(bytes: Buffer, [file, index]: Origin): string {
    const name = nameOfPiece(bytes);
    if (this.#places.has(name) || this.#inMemory.has(name)) return name;
    if (index === 0 && bytes.length <= SMALL_BYTES && this.#bytesInMemory < MOST_BYTES_IN_MEMORY) {
      this.#inMemory.set(name, bytes.toString("latin1"));
      this.#bytesInMemory += bytes.length;
      return name;
    }
    requireSpace(this.folder, bytes.length);
    let pack = this.#packs.get(file);
    // A log grows by a line at a time, and what it held before is the beginning of what it holds now.
    const old = pack?.pieces[index];
    if (!pack || pack.whole || (old && nameOfPiece(bytes.subarray(0, old.length)) !== old.name)) {
      pack = { path: join(this.folder, String(++this.#packCount)), pieces: [] };
      this.#packs.set(file, pack);
    }
    writeInto(pack, index, name, bytes);
    this.#places.set(name, { pack, index, length: bytes.length });
    return name;
  }

  /** Reads as much of a piece as the buffer holds, and returns the part of it that was filled. */
  get(name: string, buffer: Buffer): Buffer {
    const place = this.#places.get(name);
    if (!place) return buffer.subarray(0, buffer.write(this.#inMemory.get(name) as string, "latin1"));
    const file = fs.openSync(place.pack.path, "r");
    try {
      const length = Math.min(place.length, buffer.length);
      return buffer.subarray(0, fs.readSync(file, buffer, 0, length, place.index * CHUNK_BYTES));
    } finally {
      fs.closeSync(file);
    }
  }

  async write(entry: FileEntry, path: string): Promise<void> {
    // It never writes through a link, which could lead to a file of the user's.
    const how = { mode: entry.mode, flag: "wx" };
    if (entry.chunks.length > 1) await fs.promises.writeFile(path, this.#contentOf(entry), how);
    else fs.writeFileSync(path, this.#contentOf(entry).next().value ?? "", how);
    fs.utimesSync(path, entry.mtime, entry.mtime);
  }

  /** A file that holds the entry, to be linked to. Nothing, if that would store most of it a second time. */
  wholeOf(entry: FileEntry): string | undefined {
    const { chunks, size, mode, mtime } = entry;
    const pack = this.#places.get(chunks[chunks.length >> 1] ?? "")?.pack;
    if (!pack) return undefined;
    const key = nameOfPiece(JSON.stringify([chunks, size, mode, mtime]));
    if (!pack.whole && this.#canBecome(pack, entry)) {
      const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
      requireSpace(this.folder, size / 2);
      for (const [index, name] of chunks.entries())
        if (!pack.pieces[index]) writeInto(pack, index, name, this.get(name, buffer));
      fs.chmodSync(pack.path, mode);
      fs.utimesSync(pack.path, mtime, mtime);
      pack.whole = { entry: key, stamp: stampOf(pack) };
    }
    if (pack.whole && pack.whole.stamp !== stampOf(pack))
      throw new SetupError("A restart changed a restored file in a way that the tracer cannot see. Give --sample.");
    return pack.whole?.entry === key ? pack.path : undefined;
  }

  /** It holds most of the entry, and nothing else. An entry that was cut ends inside its last piece. */
  #canBecome({ pieces }: Pack, { chunks, size }: FileEntry): boolean {
    const isUncut = this.#places.get(chunks.at(-1) ?? "")?.length === size - (chunks.length - 1) * CHUNK_BYTES;
    const isMost = 2 * pieces.filter(Boolean).length > chunks.length;
    return isUncut && isMost && pieces.every((piece, index) => !piece || piece.name === chunks[index]);
  }

  *#contentOf({ chunks, size }: FileEntry): Generator<Buffer> {
    // Each piece is written before the next is read. A new buffer for each would cost more than the copying.
    const buffer = Buffer.allocUnsafe(Math.min(size, CHUNK_BYTES));
    for (const [index, chunk] of chunks.entries())
      yield this.get(chunk, buffer).subarray(0, size - index * CHUNK_BYTES);
  }
}

/** Only what the pack lacks of the piece is written. */
function writeInto(pack: Pack, index: number, name: string, bytes: Buffer): void {
  const file = fs.openSync(pack.path, fs.constants.O_WRONLY | fs.constants.O_CREAT);
  try {
    for (let done = pack.pieces[index]?.length ?? 0; done < bytes.length; )
      done += fs.writeSync(file, bytes, done, bytes.length - done, index * CHUNK_BYTES + done);
  } finally {
    fs.closeSync(file);
  }
  pack.pieces[index] = { name, length: bytes.length };
}

function stampOf({ path }: Pack): string {
  const { size, mtimeNs } = fs.statSync(path, { bigint: true });
  return `${size} ${mtimeNs}`;
}
