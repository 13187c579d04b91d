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
  readonly #places = new Map<string, { path: string; start: number; length: number } | undefined>();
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

  get(name: string): Buffer {
    const place = this.#places.get(name);
    if (!place) return fs.readFileSync(join(this.folder, name));
    const bytes = Buffer.allocUnsafe(place.length);
    const file = fs.openSync(place.path, "r");
    try {
      fs.readSync(file, bytes, { position: place.start });
    } finally {
      fs.closeSync(file);
    }
    return bytes;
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
      this.#places.set(chunk, { path, start: index * CHUNK_BYTES, length: CHUNK_BYTES });
      fs.rmSync(join(this.folder, chunk));
    }
    const { size, mtimeNs } = fs.statSync(path, { bigint: true });
    return { path, size, mtimeNs };
  }

  *#contentOf({ chunks, size }: FileEntry): Generator<Buffer> {
    for (const [index, chunk] of chunks.entries()) yield this.get(chunk).subarray(0, size - index * CHUNK_BYTES);
  }
}
