import { closeSync, openSync, readSync, statSync } from "node:fs";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { formatBytes } from "../../base/wording.ts";
import type { EventOf } from "../events.ts";
import { readDelimited } from "./delimited.ts";
import { readJsonLines } from "./json-lines.ts";
import { countersOf, type MetricRows, positionOfRow } from "./metric-rows.ts";
import { MOST_VALUES } from "./reading.ts";
import { isTensorBoard, readTensorBoard } from "./tensorboard.ts";

export interface MetricFile extends MetricRows {
  format: EventOf<"metric-row">["format"];
  /** The limit that it is past. `rows` are then only its first. */
  pastLimit?: Pick<EventOf<"file-unread">, "because" | "detail">;
}

/** Enough of a file to tell text from other bytes. */
const HEAD_BYTES = 8192;
export const LARGEST_FILE = 16 * 2 ** 20;
/** Enough of a file that is too large to tell what it is. */
const SAMPLE_BYTES = 2 ** 20;
/** Of a longer file, this much is parsed first. If that promises so many times the limit of values, the rest is not. */
const LONG_FILE_BYTES = 2 ** 18;
const SURELY_PAST = 1.5;
/** More rows than this for each step are samples, such as predictions. */
const MOST_ROWS_OF_A_STEP = 64;

export const metricFormatOf = (head: Buffer): MetricFile["format"] | undefined => parseMetricFile(head)?.format;

/**
 * Judged by content: a metric file is a table or a series of records that has a counter, such as `step`.
 * Unless it `isFinished`, a last line with no end may be half written, and is left for later.
 */
export function parseMetricFile(bytes: Buffer, isFinished = false): MetricFile | undefined {
  if (isTensorBoard(bytes)) return { format: "TensorBoard", ...readTensorBoard(bytes) };
  // A file that is appended to may get a byte order mark each time.
  const lines = legacyHookDecode(bytes)
    .replaceAll("\ufeff", "")
    .split(/\r*\n|\r/);
  if (lines.length === 1 || lines[0]?.includes("\0")) return undefined;
  if (!isFinished) lines.pop();
  const records = readJsonLines(lines);
  if (records) return { format: "JSON lines", ...records };
  const table = readDelimited(lines);
  return table && { format: "CSV", ...table };
}

interface Options {
  isFinished?: boolean;
  /** Changes the bytes before they are parsed. */
  mend?(bytes: Buffer): Buffer;
}

/** Nothing, if it is no metric file or is gone. */
export function readMetricFile(path: string, { isFinished, mend = (bytes) => bytes }: Options = {}) {
  const { bytes, isTooLarge } = contentOf(path) ?? {};
  if (!bytes) return undefined;
  const [whole, isLong] = [mend(bytes), isTooLarge || bytes.length > LONG_FILE_BYTES];
  const sample = isTooLarge ? whole : whole.subarray(0, LONG_FILE_BYTES);
  let file = parseMetricFile(isLong ? sample : whole, isFinished && !isLong);
  const isFarPast = file && isLong && valuesIn(file) * timesAsLong(whole, sample) > SURELY_PAST * MOST_VALUES;
  if (isLong && !isTooLarge && !isFarPast) file = parseMetricFile(whole, isFinished);
  if (!file) return undefined;
  if (isTooLarge) file.pastLimit = { because: "too large", detail: formatBytes(LARGEST_FILE) };
  else if (isFarPast || valuesIn(file) > MOST_VALUES) file.pastLimit = TOO_MANY;
  return { ...file, unendedLine: Buffer.from(bytes.subarray(bytes.lastIndexOf("\n") + 1)), size: bytes.length };
}

export const TOO_MANY = { because: "too many", detail: "100,000 values" } as const;

export const valuesIn = ({ rows }: Pick<MetricFile, "rows">): number =>
  rows.reduce((sum, row) => sum + Object.keys(row.values).length - countersOf(row).length, 0);

/** In lines, which for TensorBoard's records is about as their bytes go. */
function timesAsLong(whole: Buffer, sample: Buffer): number {
  const linesIn = (bytes: Buffer) => {
    let count = 1;
    for (let at = bytes.indexOf(10); at >= 0; at = bytes.indexOf(10, at + 1)) count++;
    return count;
  };
  return linesIn(whole) / linesIn(sample);
}

/** Whether its counters move on from row to row, as a log's do. Those of a save or of predictions stand still. */
export const isSeries = (file: MetricFile): boolean =>
  new Set(file.rows.map((row) => String(countersOf(row))).filter(Boolean)).size > 1 && !holdsSamples(file);

export const holdsSamples = (file: MetricFile): boolean =>
  file.rows.length > positionsIn(file).size * MOST_ROWS_OF_A_STEP;

export const positionsIn = (file?: MetricFile): Set<string> =>
  new Set(file?.rows.flatMap((row) => positionOfRow(row, file.format) ?? []));

function contentOf(path: string): { bytes: Buffer; isTooLarge: boolean } | undefined {
  try {
    const stats = statSync(path);
    if (!stats.isFile()) return undefined;
    const head = bytesAt(path, 0, Math.min(stats.size, HEAD_BYTES));
    if (!isTensorBoard(head) && legacyHookDecode(head).includes("\0")) return undefined;
    const isTooLarge = stats.size > LARGEST_FILE;
    const bytes = stats.size > HEAD_BYTES ? bytesAt(path, 0, isTooLarge ? SAMPLE_BYTES : stats.size) : head;
    return { bytes, isTooLarge };
  } catch {
    // It was removed or renamed meanwhile.
    return undefined;
  }
}

export function bytesAt(path: string, position: number, count: number): Buffer {
  const bytes = Buffer.allocUnsafe(count);
  const descriptor = openSync(path, "r");
  try {
    return bytes.subarray(0, readSync(descriptor, bytes, { position }));
  } finally {
    closeSync(descriptor);
  }
}
