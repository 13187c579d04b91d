// Reads only what a log has gained. Reading all of it after each row would grow with the square of its length.
import { statSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { bytesAt, LARGEST_FILE, type MetricFile, parseMetricFile } from "./metric-files.ts";
import type { MetricRow } from "./metric-rows.ts";

/** Enough for the titles and the header, and for a few rows, unless those are long. */
const HEAD_BYTES = 4096;
const OVERLAP_BYTES = 512;
const ROWS_OF_OVERLAP = 4;

const wholeLines = (bytes: Buffer) => bytes.subarray(0, bytes.lastIndexOf("\n") + 1);

/**
 * The rows of a text file after those `known` from its first `knownBytes`, and where its last whole line now ends. They
 * are parsed below the file's first lines and the last known ones. Nothing, unless those known ones then come out as
 * they did before, which shows that the file was added to and that its header still holds.
 */
export function appendedRows(path: string, known: MetricFile, knownBytes: number) {
  const size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
  const overlapBytes = Math.max(OVERLAP_BYTES, ROWS_OF_OVERLAP * Math.ceil(knownBytes / known.rows.length));
  const [headBytes, from] = [Math.max(HEAD_BYTES, overlapBytes), knownBytes - overlapBytes];
  if (known.format === "TensorBoard" || from < headBytes || size < knownBytes || size > LARGEST_FILE) return undefined;
  // Past this, reading it whole costs no more.
  if (size > 2 * knownBytes) return undefined;
  const head = wholeLines(bytesAt(path, 0, headBytes));
  const rest = wholeLines(bytesAt(path, from, size - from));
  const start = rest.indexOf("\n") + 1;
  const rowsOf = (tail: Buffer): MetricRow[] => parseMetricFile(Buffer.concat([head, tail]))?.rows ?? [];
  const [ofHead, ofOverlap] = [rowsOf(Buffer.alloc(0)), rowsOf(rest.subarray(start, overlapBytes))];
  const overlap = ofOverlap.slice(ofHead.length);
  const isSame = overlap.length > 0 && isDeepStrictEqual(overlap, known.rows.slice(-overlap.length));
  if (!isSame || rest[overlapBytes - 1] !== 10) return undefined;
  return { rows: rowsOf(rest.subarray(start)).slice(ofOverlap.length), bytes: from + rest.length };
}
