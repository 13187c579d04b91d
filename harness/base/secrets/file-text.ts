import { isUtf8 } from "node:buffer";
import { closeSync, constants, fstatSync, openSync, readFileSync, type Stats, statSync } from "node:fs";
import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";

/** People type secrets into files of at most this size. A larger one is data. */
export const LARGEST_TYPED_FILE = 2 ** 20;

/** The text of a file, in whichever encoding an editor saved it. Nothing, for what is large, binary or cannot be read. */
export function textOfFile(path: string, largest = LARGEST_TYPED_FILE): string | undefined {
  const isSmallFile = (stats: Stats) => stats.isFile() && stats.size <= largest;
  try {
    // Some password managers make `.env` a pipe. Opening it would take what they write away from the program.
    if (!isSmallFile(statSync(path))) return undefined;
    const file = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    try {
      return isSmallFile(fstatSync(file)) ? textOf(readFileSync(file)) : undefined;
    } finally {
      closeSync(file);
    }
  } catch {
    return undefined;
  }
}

export function textOf(bytes: Buffer): string | undefined {
  const text = new TextDecoder(getBOMEncoding(bytes) ?? unmarkedEncodingOf(bytes)).decode(bytes);
  return text.includes("\0") ? undefined : text.replace(/\r\n?/g, "\n");
}

function unmarkedEncodingOf(bytes: Buffer): string {
  if (bytes[1] === 0 && bytes[3] === 0) return "utf-16le";
  if (bytes[0] === 0 && bytes[2] === 0) return "utf-16be";
  return isUtf8(bytes) ? "utf-8" : "latin1";
}
