import * as fs from "node:fs";
import { join } from "node:path";
import { nameOfPiece } from "../../base/content-names.ts";
import { SetupError } from "../../base/errors.ts";
import { requireSpace } from "./space.ts";
import { CHUNK_BYTES, digestOf, type FileEntry } from "./state.ts";

interface Whole {
  path: string;
  size: bigint;
  mtimeNs: bigint;
}

/** A save may have thousands of small files, and each restart needs them all. */
const SMALL_BYTES = 4096;
const MOST_BYTES_IN_MEMORY = 16 * 2 ** 20;

/** The content of recorded files, each piece once. A piece is a file of its own until it is made part of a whole file. */
export class Chunks {
  /** A piece's place in a whole file, or nothing while it is loose. */
  readonly #places = new Map<string, { path: string; start: number } | undefined>();
  readonly #wholes = new Map<string, Promise<Whole>>();
  /** As text of one character for each byte, since a buffer weighs more than a small file does. */
  readonly #inMemory = new Map<string, string>();
  #bytesInMemory = 0;

  constructor(private readonly folder: string) {}

  /** Returns its name. */
  put(bytes: Buffer): string {
    const name = nameOfPiece(bytes);
    if (this.#places.has(name) || this.#inMemory.has(name)) return name;
    if (bytes.length <= SMALL_BYTES && this.#bytesInMemory < MOST_BYTES_IN_MEMORY) {
      this.#inMemory.set(name, bytes.toString("latin1"));
      this.#bytesInMemory += bytes.length;
      return name;
    }
    requireSpace(this.folder, bytes.length);
    fs.writeFileSync(join(this.folder, name), bytes);
    this.#places.set(name, undefined);
    return name;
  }

  /** Reads as much of a piece as the buffer holds, and returns the part of it that was filled. */
  get(name: string, buffer: Buffer): Buffer {
    const small = this.#inMemory.get(name);
    if (small !== undefined) return buffer.subarray(0, buffer.write(small, "latin1"));
    const { path, start } = this.#places.get(name) ?? { path: join(this.folder, name), start: 0 };
    const file = fs.openSync(path, "r");
    try {
      return buffer.subarray(0, fs.readSync(file, buffer, { position: start }));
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
  async wholeOf(entry: FileEntry): Promise<string | undefined> {
    const name = `whole-${digestOf(JSON.stringify(entry))}`;
    const isMostlyLoose = 2 * entry.chunks.filter((chunk) => !this.#places.get(chunk)).length > entry.chunks.length;
    if (!this.#wholes.has(name) && isMostlyLoose) this.#wholes.set(name, this.#gather(entry, join(this.folder, name)));
    const whole = await this.#wholes.get(name);
    const now = whole && fs.statSync(whole.path, { bigint: true });
    if (now?.size !== whole?.size || now?.mtimeNs !== whole?.mtimeNs)
      throw new SetupError("A restart changed a restored file in a way that the tracer cannot see. Give --sample.");
    return whole?.path;
  }

  async #gather(entry: FileEntry, path: string): Promise<Whole> {
    requireSpace(this.folder, entry.size);
    await this.write(entry, path);
    // The last piece may have been cut.
    for (const [index, chunk] of entry.chunks.slice(0, -1).entries()) {
      if (this.#places.get(chunk)) continue;
      this.#places.set(chunk, { path, start: index * CHUNK_BYTES });
      fs.rmSync(join(this.folder, chunk));
    }
    const { size, mtimeNs } = fs.statSync(path, { bigint: true });
    return { path, size, mtimeNs };
  }

  *#contentOf({ chunks, size }: FileEntry): Generator<Buffer> {
    // Each piece is written before the next is read. A new buffer for each would cost more than the copying.
    const buffer = Buffer.allocUnsafe(Math.min(size, CHUNK_BYTES));
    for (const [index, chunk] of chunks.entries())
      yield this.get(chunk, buffer).subarray(0, size - index * CHUNK_BYTES);
  }
}
