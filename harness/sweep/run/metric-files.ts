import { isDeepStrictEqual } from "node:util";
import { patternOf } from "../../base/names.ts";
import { appendedRows } from "../../history/reader/appended-rows.ts";
import {
  holdsSamples,
  isSeries,
  type MetricFile,
  readMetricFile,
  TOO_MANY,
  valuesIn,
} from "../../history/reader/metric-files.ts";
import type { MetricRow } from "../../history/reader/metric-rows.ts";
import { MOST_VALUES } from "../../history/reader/reading.ts";
import { rowsGone } from "../../history/reader/rows-gone.ts";
import { type LiveHistory, ON_HOST } from "./live-history.ts";

/** What is known, once a run is over, of how it treated the files that it began with. */
export interface Treatment {
  /** Whether it wrote the file anew. `undefined` if that was not seen. */
  rewrote?: boolean;
  /** The restored files that it read. */
  read?: string[];
  /** It ended well, so a last line is whole even with no line end. */
  isFinished?: boolean;
}

interface Followed {
  /** What it held before the run. */
  before?: ReturnType<typeof readMetricFile>;
  /** Whether that came with the checkpoint, and not from the user's own file of that name. */
  isRestored: boolean;
  latest?: MetricFile;
  /** While the run goes on: how many of its bytes and values `latest` stands for. */
  grown?: { bytes: number; values: number; holdsSamples: boolean };
  recorded: number;
  /** The run's progress when the file was last seen to have changed. */
  changedAt?: number;
}

/** Once so many files whose names differ only in their digits were no metric files, the rest are not opened. */
const MANY_SHARDS = 256;

/** Copies the rows that one run adds to CSV, JSON lines and TensorBoard files into its history. */
export class MetricFiles {
  readonly #followed = new Map<string, Followed>();
  readonly #noted = new Set<string>();
  /** By sort of file. */
  readonly #withoutMetrics = new Map<string, Set<string> | "some have them">();
  /** How many lines, updates and changes of its checkpoint the run has made. */
  #progress = 0;
  /** Whether its files are looked at while it runs, as those of a recording are. */
  #isWatched = false;

  constructor(private readonly log: Pick<LiveHistory, "record" | "listen">) {
    log.listen(({ type }) => {
      if (type === "output" || type === "update" || type === "state-changed") this.#progress++;
    });
  }

  /** Notes the rows that a file had before the run. */
  noteExisting(name: string, file: string, isRestored: boolean): void {
    if (this.#noted.has(name)) return;
    this.#noted.add(name);
    const before = this.#read(name, file);
    if (before) this.#followed.set(name, { before, isRestored, latest: before, recorded: 0 });
  }

  isLogPastLimit(name: string): boolean {
    const { latest } = this.#followed.get(name) ?? {};
    return latest?.pastLimit !== undefined && isSeries(latest);
  }

  /** While the run goes on: takes note of a file that has changed. Only one that is new can be followed. */
  catchUp(name: string, file: string): void {
    this.#isWatched = true;
    const followed = this.#followed.get(name) ?? { isRestored: false, recorded: 0 };
    followed.changedAt = this.#progress;
    if (followed.before?.rows.length || followed.latest?.pastLimit) return;
    const { latest, grown } = followed;
    const appended = latest && grown && appendedRows(file, latest, grown.bytes);
    if (appended) {
      for (const row of appended.rows) latest.rows.push(row);
      followed.grown = { ...grown, bytes: appended.bytes, values: grown.values + valuesIn(appended) };
      if (followed.grown.values > MOST_VALUES) latest.pastLimit = TOO_MANY;
    } else {
      const whole = this.#read(name, file);
      followed.latest = whole;
      if (!whole) return;
      const bytes = whole.size - whole.unendedLine.length;
      followed.grown = { bytes, values: valuesIn(whole), holdsSamples: holdsSamples(whole) };
      this.#followed.set(name, followed);
    }
    // Samples, such as predictions, may yet outgrow the limits, and tell nothing of where the run is.
    if (!followed.grown?.holdsSamples) this.#recordRows(name, followed);
  }

  /** Once the run is over, for each file that it wrote. `hasChanged` since `catchUp` last saw it. */
  finish(name: string, file: string, treatment: Treatment, hasChanged: boolean): void {
    const followed = this.#followed.get(name) ?? { isRestored: false, recorded: 0 };
    const { before } = followed;
    const mend = treatment.rewrote === false && before ? withoutCutLine(before) : undefined;
    const latest = this.#read(name, file, { isFinished: treatment.isFinished, mend });
    followed.latest = latest;
    if (!latest) return;
    this.#followed.set(name, followed);
    this.#recordRows(name, followed, treatment);

    const fault = latest.faults.find((each) => !before?.faults.includes(each));
    const unread = latest.pastLimit ?? (fault && ({ because: "unparsed", detail: fault } as const));
    if (!unread || !this.#isLog(latest, followed, hasChanged)) return;
    this.log.record({ type: "file-unread", attempt: ON_HOST.attempt, path: name, ...unread });
  }

  /** After `finish`. `paths` are those of the files that the checkpoint ends with. */
  recordRowsGone(paths: Iterable<string>): void {
    const restored = new Map<string, MetricFile>();
    const left = new Map<string, MetricFile>();
    for (const [name, { before, isRestored }] of this.#followed) if (before && isRestored) restored.set(name, before);
    for (const name of restored.size > 0 ? paths : []) {
      const latest = this.#followed.get(name)?.latest;
      if (latest) left.set(name, latest);
    }
    for (const event of rowsGone(restored, left, ON_HOST.attempt)) this.log.record(event);
  }

  #read(name: string, file: string, options?: Parameters<typeof readMetricFile>[1]) {
    const sort = patternOf(name);
    const others = this.#withoutMetrics.get(sort) ?? new Set();
    if (others !== "some have them" && others.size >= MANY_SHARDS) return undefined;
    const read = readMetricFile(file, options);
    this.#withoutMetrics.set(sort, read || others === "some have them" ? "some have them" : others.add(name));
    return read;
  }

  /** A cache of data may have a counter too, but it is done with early in the run. */
  #isLog(file: MetricFile, { before, changedAt = Infinity }: Followed, hasChanged: boolean): boolean {
    if (file.rows.length > 1 ? !isSeries(file) : file.faults.length < 2) return false;
    if (this.#isWatched) return hasChanged || 2 * changedAt >= this.#progress;
    // The recording has shown which of the large files are logs.
    return !file.pastLimit || (before !== undefined && !before.pastLimit);
  }

  #recordRows(name: string, followed: Followed, treatment?: Treatment): void {
    const { rows, format, pastLimit } = followed.latest as MetricFile;
    if (pastLimit) return;
    const { skipped, carried } = this.#oldRows(name, rows, followed, treatment);
    for (let index = Math.max(skipped, followed.recorded); index < rows.length; index++) {
      const { values, at } = rows[index] as MetricRow;
      const row = { file: name, format, values, ...(index < carried && { carried: true }) };
      this.log.record({ type: "metric-row", ...ON_HOST, ...row }, at);
    }
    followed.recorded = Math.max(followed.recorded, rows.length);
  }

  /** How many leading rows are surely not this run's, or else may not be. */
  #oldRows(name: string, rows: MetricRow[], followed: Followed, treatment?: Treatment) {
    const before = followed.before?.rows ?? [];
    const firstNew = before.findIndex((row, index) => !isDeepStrictEqual(row, rows[index]));
    const shared = firstNew < 0 ? before.length : firstNew;
    const rewrote = treatment?.rewrote;
    if (rewrote === false) return { skipped: shared, carried: 0 };
    if (!followed.isRestored) {
      const hasGrown = rewrote === undefined && shared === before.length && rows.length > shared;
      return { skipped: hasGrown ? shared : 0, carried: 0 };
    }
    // A run that opened no checkpoint cannot have taken its old rows from one.
    const startedOver = treatment?.read?.every((path) => this.#followed.has(path)) && !treatment.read.includes(name);
    return { skipped: 0, carried: startedOver ? 0 : shared };
  }
}

/** A kill can cut a line short, and the restart's first row is then appended to that. */
function withoutCutLine({ format, unendedLine, size }: NonNullable<Followed["before"]>) {
  // Text in UTF-16 has zero bytes, and cannot be cut at any byte.
  if (format === "TensorBoard" || unendedLine.includes(0) || unendedLine.includes("\r")) return undefined;
  const start = size - unendedLine.length;
  return (bytes: Buffer) =>
    bytes.subarray(start, size).equals(unendedLine)
      ? Buffer.concat([bytes.subarray(0, start), bytes.subarray(size)])
      : bytes;
}
