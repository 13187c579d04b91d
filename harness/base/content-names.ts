// Names for content that only have to tell one checkpoint's bytes from another's. XXH3 is four times as fast as SHA-256.
import { createRequire } from "node:module";
import type * as Hashes from "hash-wasm";
import { eachPieceOf } from "./digest.ts";

// Its main entry has every hash, and takes several times as long to load.
const { createXXHash128 }: typeof Hashes = createRequire(import.meta.url)("hash-wasm/dist/xxhash128.umd.min.js");
const hasher = await createXXHash128();

export const nameOfPiece = (bytes: Buffer | string): string => hasher.init().update(bytes).digest();

/** From the names of its pieces of 1 MiB, so that a file which was recorded need not be read again. */
export const nameOfWhole = (size: number, pieces: readonly string[]): string => nameOfPiece(`${size} ${pieces}`);

export async function nameOfFile(path: string): Promise<string> {
  const pieces: string[] = [];
  let size = 0;
  await eachPieceOf(path, (piece) => {
    size += piece.length;
    if (piece.length > 0) pieces.push(nameOfPiece(piece));
  });
  return nameOfWhole(size, pieces);
}
