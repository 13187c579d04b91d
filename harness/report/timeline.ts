import { stripVTControlCharacters } from "node:util";
import type { EventOf, History, HistoryEvent } from "../history/events.ts";
import { describeFault } from "../model/faults.ts";

const TELLING_STATUSES = ["Pending", "Interrupted", "Stopping"];

/** A run in a dozen lines: its attempts, their steps and saves, the faults and the end. */
export function formatTimeline({ events }: History): string {
  const start = events[0]?.at ?? 0;
  const rows = [...events.flatMap(singleRow), ...attemptRows(events)].sort((a, b) => a.at - b.at);
  return rows
    .map(({ at, text }) => `${((at - start) / 1000).toFixed(1).padStart(6)} s  ${stripVTControlCharacters(text)}`)
    .join("\n");
}

interface Row {
  at: number;
  text: string;
}

function singleRow(event: HistoryEvent): Row[] {
  const text = describe(event);
  return text ? [{ at: event.at, text }] : [];
}

function describe(event: HistoryEvent): string | undefined {
  switch (event.type) {
    case "run-started":
      return `${event.name} created`;
    case "status":
      if (event.status === "Unavailable") return event.message;
      return TELLING_STATUSES.includes(event.status) ? `status ${event.status}` : undefined;
    case "warning":
      return `warning: ${event.message}`;
    case "attempt-started": {
      const restored = event.restoredFiles > 0 ? `, ${count(event.restoredFiles, "checkpoint file")} restored` : "";
      return `attempt ${event.attempt} starts${event.hosts.length > 0 ? " on " : ""}${event.hosts.join(", ")}${restored}`;
    }
    case "fault-fired":
      return `FAULT ${describeFault(event.fault)}${event.step === undefined ? "" : `, fired at step ${event.step}`}`;
    case "attempt-failed":
      return `attempt ${event.attempt} failed: ${event.error.split("\n")[0]}`;
    case "checkpoints-found":
      return `checkpoints kept: ${event.names.length > 5 ? "…, " : ""}${event.names.slice(-5).join(", ") || "none"}`;
    case "run-ended":
      return event.reason ? `${event.status}: ${event.reason.replaceAll("\n", " ")}` : event.status;
  }
}

/** All the steps of an attempt make one row. */
function attemptRows(events: HistoryEvent[]): Row[] {
  const attempts = new Map<number, { first: EventOf<"step">; last: EventOf<"step"> }>();
  for (const event of events) {
    if (event.type !== "step") continue;
    const { first = event, last = event } = attempts.get(event.attempt) ?? {};
    const isLater = event.step > last.step || (event.step === last.step && event.host === last.host);
    attempts.set(event.attempt, { first, last: isLater ? event : last });
  }
  return [...attempts].map(([attempt, { first, last }]) => {
    const uploads = events.filter(
      (event) => event.type === "file-synced" && event.attempt === attempt && event.change === "uploaded",
    );
    const values = Object.entries(last.metrics)
      .slice(0, 3)
      .map(([name, value]) => `${name} ${Number(value.toPrecision(4))}`);
    const synced = uploads.length > 0 ? `, ${count(uploads.length, "upload")} to S3` : "";
    return { at: first.at, text: `  steps ${first.step} to ${last.step}${synced}; last: ${values.join(", ")}` };
  });
}

const count = (number: number, noun: string) => `${number} ${noun}${number === 1 ? "" : "s"}`;
