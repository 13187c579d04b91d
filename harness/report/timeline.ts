import { stripVTControlCharacters } from "node:util";
import { type EventOf, eventsOf, type History, type HistoryEvent } from "../history/events.ts";
import { aftermathsOf } from "../judge/other-hosts.ts";
import { describeFault, isHostFault } from "../model/faults.ts";
import { counted } from "./words/verdicts.ts";

const TELLING_STATUSES = ["Pending", "Interrupted", "Stopping"];

/** A run in a dozen lines: its attempts, their steps and saves, the faults and the end. */
export function formatTimeline(history: History): string {
  const { events } = history;
  const start = events[0]?.at ?? 0;
  const rows = [...events.flatMap(singleRow), ...attemptRows(events), ...aftermathRows(history)].sort(
    (a, b) => a.at - b.at,
  );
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
      const restored = event.restoredFiles > 0 ? `, ${counted(event.restoredFiles, "checkpoint file")} restored` : "";
      return `attempt ${event.attempt} starts${event.hosts.length > 0 ? " on " : ""}${event.hosts.join(", ")}${restored}`;
    }
    case "fault-fired":
      return describeFiring(event);
    case "attempt-failed":
      return `attempt ${event.attempt} failed: ${event.error.split("\n")[0]}`;
    case "checkpoints-found":
      return `checkpoints kept: ${event.names.length > 5 ? "…, " : ""}${event.names.slice(-5).join(", ") || "none"}`;
    case "run-ended":
      return event.reason ? `${event.status}: ${event.reason.replaceAll("\n", " ")}` : event.status;
  }
}

function describeFiring({ fault, host, step, unit = "step", epoch }: EventOf<"fault-fired">): string {
  const at = step === undefined ? "" : `, fired at ${unit} ${step}`;
  const ended = epoch === undefined || unit === "epoch" ? "" : `, once epoch ${epoch} had ended`;
  return `FAULT ${describeFault(isHostFault(fault) ? { ...fault, host: host ?? fault.host } : fault)}${at}${ended}`;
}

/** How each host took a fault of another. */
function aftermathRows(history: History): Row[] {
  return aftermathsOf(history).flatMap(({ attempt, others }) =>
    eventsOf(history, "host-exited")
      .filter((exit) => exit.attempt === attempt && others.some(({ host }) => host === exit.host))
      .map(({ at, host, code, wasKilled }) => ({
        at,
        text: `  ${host} ${wasKilled ? "is killed by the platform" : `exits with ${code}`}`,
      })),
  );
}

/** All the steps of an attempt make one row. */
function attemptRows(events: HistoryEvent[]): Row[] {
  const attempts = new Map<number, { first: EventOf<"step">; last: EventOf<"step"> }>();
  for (const event of events) {
    if (event.type !== "step") continue;
    const { first = event, last = event } = attempts.get(event.attempt) ?? {};
    // Such as the line that sums an epoch up, among those of its steps.
    if (event.unit === "epoch" && last.unit !== "epoch") continue;
    const order = (event.metrics.epoch ?? 0) - (last.metrics.epoch ?? 0) || event.step - last.step;
    const isLater = order > 0 || (order === 0 && event.host === last.host) || event.unit !== last.unit;
    attempts.set(event.attempt, { first: event.unit === first.unit ? first : event, last: isLater ? event : last });
  }
  return [...attempts].map(([attempt, { first, last }]) => {
    const uploads = events.filter(
      (event) => event.type === "file-synced" && event.attempt === attempt && event.change === "uploaded",
    );
    const values = Object.entries(last.metrics)
      .slice(0, 3)
      .map(([name, value]) => `${name} ${Number(value.toPrecision(4))}`);
    const synced = uploads.length > 0 ? `, ${counted(uploads.length, "upload")} to S3` : "";
    return { at: first.at, text: `  ${describeSpan(first, last)}${synced}; last: ${values.join(", ")}` };
  });
}

function describeSpan(first: EventOf<"step">, last: EventOf<"step">): string {
  const { unit = "step" } = first;
  const [from, to] = [first.metrics.epoch, last.metrics.epoch];
  const isWithinEpochs = from !== undefined && to !== undefined && (unit === "batch" || unit === "printed count");
  if (isWithinEpochs) return `from ${unit} ${first.step} of epoch ${from} to ${last.step} of epoch ${to}`;
  return `${unit === "batch" ? "batches" : `${unit}s`} ${first.step} to ${last.step}`;
}
