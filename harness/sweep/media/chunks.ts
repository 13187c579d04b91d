import * as fs from "node:fs";
import { join } from "node:path";
import { SetupError } from "../../base/errors.ts";
import { requireSpace } from "./space.ts";
import { CHUNK_BYTES, digestOf, type FileEntry } from "./state.ts";

interface Whole {
  path: string;
  size: bigint;
  mtimeNs: bigint;
}

/** The content of recorded files, each piece once. A piece is a file of its own until it is made part of a whole file. */
export class Chunks {
  /** A piece's place in a whole file, or nothing while it is loose. */
  readonly #places = new Map<string, { path: string; start: number } | undefined>();
  readonly #wholes = new Map<string, Promise<Whole>>();

  constructor(private readonly folder: string) {}

  /** Returns its name. */
  put(bytes: Buffer): string {
    const name = digestOf(bytes);
    if (this.#places.has(name)) return name;
    requireSpace(this.folder, bytes.length);
    fs.writeFileSync(join(this.folder, name), bytes);
    this.#places.set(name, undefined);
    return name;
  }

  /** Reads as much of a piece as the buffer holds, and returns the part of it that was filled. */
  get(name: string, buffer: Buffer): Buffer {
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
    await fs.promises.writeFile(path, this.#contentOf(entry), { mode: entry.mode, flag: "wx" });
    await fs.promises.utimes(path, entry.mtime, entry.mtime);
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
