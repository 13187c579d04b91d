import { eventsOf, type History } from "../../history/events.ts";
import type { Dialect } from "../../history/reader/dialect.ts";
import { type Trace, traceOf } from "../../history/trace.ts";

/** What is judged of a run that was struck. Ranks that their launcher started anew are a restart, and are judged as one. */
export function judgedPartOf(history: History, dialect: Dialect): Trace {
  const [ended, startedAnew] = eventsOf(history, "ranks");
  // That it was ended is what the strike is for, and no fault of its own.
  if (!ended || !startedAnew) return { ...traceOf(history, dialect), code: 0, wasKilled: true };
  // Which files the new ranks read cannot be told from what the old ones did.
  const events = history.events.filter(({ at, type }) => at > ended.at && type !== "files-used");
  return traceOf({ ...history, events }, dialect);
}
