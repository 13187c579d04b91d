import type { EventBody } from "../../history/events.ts";
import { CurveBuilder } from "../../history/reader/curve.ts";
import type { Dialect } from "../../history/reader/dialect.ts";
import { outputReader } from "../../history/reader/output.ts";
import { BARS, type Reading } from "../../history/reader/reading.ts";
import { rowReading, updateReadings } from "../../history/reader/readings.ts";
import { type LiveHistory, ON_HOST } from "./live-history.ts";

/** A flood of output arrives all at once, before anyone can ask, and would fill the memory. */
const MOST_UNREAD = 10_000;

/**
 * Follows a run in progress. The function that it returns gives, for each source, how many steps it has told of. Lines
 * are read only when asked for, or when very many wait, since most runs end before anyone asks.
 */
export function followSteps(log: LiveHistory, dialect: Dialect, pattern: string | undefined): () => number[] {
  const builders = dialect.map((source) => new CurveBuilder(source));
  const read = outputReader(pattern);
  const unread: EventBody[] = [];
  const readingsOf = (event: EventBody): Reading[] => {
    if (event.type === "output") return read(event.line);
    if (event.type === "update") return updateReadings(event);
    return event.type === "metric-row" ? [rowReading(event)] : [];
  };
  const catchUp = () => {
    for (const reading of unread.splice(0).flatMap(readingsOf))
      if (reading.source !== BARS || reading.values.length > 0)
        for (const builder of builders) builder.add({ ...reading, ...ON_HOST, order: 0, at: 0 });
  };
  log.listen((event) => {
    if (unread.push(event) > MOST_UNREAD) catchUp();
  });
  return () => {
    catchUp();
    return builders.map(({ points }) => points.size);
  };
}
