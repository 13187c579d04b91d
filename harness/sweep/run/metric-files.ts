import { closeSync, openSync, readFileSync, readSync, statSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { HEAD_BYTES, type MetricRow, metricFormatOf, metricRowsOf } from "../../history/reader/metric-files.ts";
import { type LiveHistory, ON_HOST } from "./live-history.ts";

/** A larger file is data. */
const LARGEST_FILE = 16 * 2 ** 20;

/** What is known, once a run is over, of how it treated the files that it began with. */
export interface Treatment {
  /** Whether it wrote the file anew. `undefined` if that was not seen. */
  rewrote?: boolean;
  /** The restored files that it read. */
  read?: string[];
}

interface Followed {
  /** The rows that it had before the run. */
  before: MetricRow[];
  /** Whether those came with the checkpoint, and not from the user's own file of that name. */
  isRestored: boolean;
  recorded: number;
}

/** Copies the rows that one run adds to CSV, JSON lines and TensorBoard files into its history. */
export class MetricFiles {
  readonly #followed = new Map<string, Followed>();
  readonly #noted = new Set<string>();

  constructor(private readonly log: LiveHistory) {}

  /** Notes the rows that a file had before the run. */
  noteExisting(name: string, file: string, isRestored: boolean): void {
    if (this.#noted.has(name)) return;
    this.#noted.add(name);
    const before = rowsIn(file)?.rows;
    if (before) this.#followed.set(name, { before, isRestored, recorded: 0 });
  }

  /** While the run goes on, only a file that is new can be followed. */
  catchUp(name: string, file: string, treatment?: Treatment): void {
    const followed = this.#followed.get(name) ?? { before: [], isRestored: false, recorded: 0 };
    if (!treatment && followed.before.length > 0) return;
    const { rows, format } = rowsIn(file) ?? {};
    if (!rows || !format) return;
    const { skipped, carried } = this.#oldRows(name, rows, followed, treatment);
    for (const [index, { values, at }] of rows.entries()) {
      if (index < Math.max(skipped, followed.recorded)) continue;
      const row = { file: name, format, values, ...(index < carried && { carried: true }) };
      this.log.record({ type: "metric-row", ...ON_HOST, ...row }, at);
    }
    this.#followed.set(name, { ...followed, recorded: Math.max(followed.recorded, rows.length) });
  }

  /** How many leading rows are surely not this run's, or else may not be. */
  #oldRows(name: string, rows: MetricRow[], { before, isRestored }: Followed, treatment?: Treatment) {
    const firstNew = before.findIndex((row, index) => !isDeepStrictEqual(row, rows[index]));
    const shared = firstNew < 0 ? before.length : firstNew;
    const rewrote = treatment?.rewrote;
    if (rewrote === false) return { skipped: shared, carried: 0 };
    if (!isRestored) {
      const hasGrown = rewrote === undefined && shared === before.length && rows.length > shared;
      return { skipped: hasGrown ? shared : 0, carried: 0 };
    }
    // A run that opened no checkpoint cannot have taken its old rows from one.
    const startedOver = treatment?.read?.every((path) => this.#followed.has(path)) && !treatment.read.includes(name);
    return { skipped: 0, carried: startedOver ? 0 : shared };
  }
}

function rowsIn(file: string) {
  try {
    const stats = statSync(file);
    if (!stats.isFile() || stats.size > LARGEST_FILE) return undefined;
    const format = metricFormatOf(headOf(file));
    return format && { format, rows: metricRowsOf(readFileSync(file), format) };
  } catch {
    // It was removed or renamed meanwhile.
    return undefined;
  }
}

function headOf(file: string): Buffer {
  const head = Buffer.alloc(HEAD_BYTES);
  const descriptor = openSync(file, "r");
  try {
    return head.subarray(0, readSync(descriptor, head));
  } finally {
    closeSync(descriptor);
  }
}
