import { isUtf8 } from "node:buffer";
import { closeSync, constants, fstatSync, openSync, readFileSync, type Stats, statSync } from "node:fs";
import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";

/** People type secrets into files of at most this size. A larger one is data. */
export const LARGEST_TYPED_FILE = 2 ** 20;

/** The text of a file, in whichever encoding an editor saved it. Nothing, for what is large or cannot be read. */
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

export const isBinary = (text: string): boolean => text.includes("\0");

function textOf(bytes: Buffer): string {
  const encoding = getBOMEncoding(bytes) ?? unmarkedEncodingOf(bytes);
  return (encoding ? new TextDecoder(encoding).decode(bytes) : bytes.toString("latin1")).replace(/\r\n?/g, "\n");
}

function unmarkedEncodingOf(bytes: Buffer): string | undefined {
  if (bytes[0] && bytes[1] === 0 && bytes[2] && bytes[3] === 0) return "utf-16le";
  if (bytes[0] === 0 && bytes[1] && bytes[2] === 0 && bytes[3]) return "utf-16be";
  return isUtf8(bytes) ? "utf-8" : undefined;
}
