import { basename, dirname } from "node:path";
import { type EventOf, eventsOf, type History, type HistoryEvent } from "../events.ts";
import { type OutputReader, outputReader } from "./output.ts";
import { LINES, type Reading, sortValues, UPDATES } from "./reading.ts";

/** A reading with its place in a history. */
export interface Placed extends Reading {
  attempt: number;
  host: string;
  /** The index of its event. */
  order: number;
  at: number;
  carried?: boolean;
}

/** Whether a history's steps must be taken from its `step` events, because its output does not hold them. */
export function hasOnlyReportedSteps(history: History): boolean {
  const isTrainer = history.events.some(({ type }) => type === "iteration");
  return isTrainer || eventsOf(history, "step").length > eventsOf(history, "output").length;
}

/** All that a history's output and metric files say, in order. */
export function readingsOf(history: History, usesReportedSteps = hasOnlyReportedSteps(history)): Placed[] {
  const pattern = eventsOf(history, "run-started")[0]?.metrics;
  const readers = new Map<string, OutputReader>();
  // The first rows of a file that outgrew a limit were recorded as they came, and a restart has none to match them.
  const outgrown = new Set(
    eventsOf(history, "file-unread").flatMap((file) => (file.because === "unparsed" ? [] : file.path)),
  );
  const read = (event: HistoryEvent): Reading[] => {
    if (event.type === "metric-row") return outgrown.has(event.file) ? [] : [rowReading(event)];
    if (event.type === "update") return updateReadings(event);
    if (event.type === "step") return usesReportedSteps ? [reportedReading(event)] : [];
    if (event.type !== "output" || usesReportedSteps) return [];
    const stream = `${event.attempt} ${event.host}`;
    const reader = readers.get(stream) ?? outputReader(pattern);
    readers.set(stream, reader);
    return reader(event.line);
  };
  return history.events.flatMap((event, order) => {
    if (!("host" in event) || event.type === "fault-fired") return [];
    const { attempt, host, at } = event;
    return read(event).map((reading) => ({ ...reading, attempt, host, order, at }));
  });
}

export function rowReading({ file, format, values, carried }: Omit<EventOf<"metric-row">, "at">): Reading {
  const isEvents = format === "TensorBoard";
  // A restart often logs into a new folder, and under a name with another time in it.
  const name = basename(file).replace(/\d{3,}/g, "#");
  const folders = dirname(file).split("/");
  return {
    source: isEvents ? format : name,
    longSource: isEvents ? undefined : [...folders.filter((folder) => !/\d|^\.$/.test(folder)), name].join("/"),
    // Each of TensorBoard's tags counts its steps in its own way.
    label: isEvents ? (Object.keys(values).find((name) => name !== "step") ?? "") : "",
    format,
    ...sortValues(Object.entries(values)),
    ...(carried && { carried }),
  };
}

/** They are counted from the start of the process, so one number of the weights says where each belongs. */
export function updateReadings({ rank, step, values }: Omit<EventOf<"update">, "at">): Reading[] {
  const weights = values.find(({ role }) => role === "trained")?.sketch[0] ?? 0;
  const format = "the optimizer's updates";
  return rank === 0 ? [{ source: UPDATES, label: "", format, counters: { step }, values: [["weights", weights]] }] : [];
}

function reportedReading({ step, metrics }: EventOf<"step">): Reading {
  return { source: LINES, label: "", format: "reports", counters: { step }, values: Object.entries(metrics) };
}
