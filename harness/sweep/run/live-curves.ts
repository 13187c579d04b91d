import type { EventBody } from "../../history/events.ts";
import { CurveBuilder } from "../../history/reader/curve.ts";
import type { Dialect } from "../../history/reader/dialect.ts";
import { type OutputReader, outputReader } from "../../history/reader/output.ts";
import { BARS, type Reading } from "../../history/reader/reading.ts";
import { rowReading, updateReadings } from "../../history/reader/readings.ts";
import { type LiveHistory, ON_HOST } from "./live-history.ts";

/** The steps of a run in progress. Lines are read only when asked for, since most runs end before anyone asks. */
export class LiveCurves {
  readonly #builders: CurveBuilder[];
  readonly #read: OutputReader;
  #unread: EventBody[] = [];

  constructor(dialect: Dialect, pattern: string | undefined) {
    this.#builders = dialect.map((source) => new CurveBuilder(source));
    this.#read = outputReader(pattern);
  }

  follow(log: LiveHistory): void {
    log.listen((event) => this.#unread.push(event));
  }

  /** For each source, how many steps it has told of. */
  counts(): number[] {
    for (const event of this.#unread) {
      const readings = this.#readingsOf(event);
      for (const reading of readings.filter(({ source, values }) => source !== BARS || values.length > 0))
        for (const builder of this.#builders) builder.add({ ...reading, ...ON_HOST, order: 0, at: 0 });
    }
    this.#unread = [];
    return this.#builders.map(({ points }) => points.size);
  }

  #readingsOf(event: EventBody): Reading[] {
    if (event.type === "output") return this.#read(event.line);
    if (event.type === "update") return updateReadings(event);
    return event.type === "metric-row" ? [rowReading(event)] : [];
  }
}
