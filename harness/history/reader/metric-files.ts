import { parse } from "csv-parse/sync";
import type { EventOf } from "../events.ts";
import { readLine } from "./line.ts";
import { numberIn } from "./numbers.ts";
import { counterName } from "./reading.ts";
import { isTensorBoard, tensorBoardRows } from "./tensorboard.ts";

export interface MetricRow {
  values: EventOf<"metric-row">["values"];
  /** When it was logged, if the file says. */
  at?: number;
}

export type MetricFormat = EventOf<"metric-row">["format"];

/** Enough of a file to tell its format. */
export const HEAD_BYTES = 8192;

/** Judged by content: a metric file is a table or a series of records that has a counter, such as `step`. */
export function metricFormatOf(head: Buffer): MetricFormat | undefined {
  if (isTensorBoard(head)) return "TensorBoard";
  const [first = "", ...others] = new TextDecoder().decode(head).split(/\r?\n/);
  if (others.length === 0 || first.includes("\0")) return undefined;
  if (first.startsWith("{") && first.trimEnd().endsWith("}")) return "JSON lines";
  const names = first.split(/[,;\t]/).map((name) => name.replaceAll('"', "").trim());
  return names.length > 1 && names.some(counterName) ? "CSV" : undefined;
}

/** The whole rows that a file holds so far. */
export function metricRowsOf(bytes: Buffer, format: MetricFormat): MetricRow[] {
  if (format === "TensorBoard") return tensorBoardRows(bytes);
  const text = new TextDecoder().decode(bytes.subarray(0, bytes.lastIndexOf("\n") + 1));
  const rows = format === "CSV" ? csvRows(text) : text.split("\n").map(jsonRow);
  return rows.filter((values) => Object.keys(values).some(counterName)).map((values) => ({ values }));
}

function csvRows(text: string): MetricRow["values"][] {
  const records: Record<string, string>[] = parse(text, {
    columns: true,
    delimiter: [",", ";", "\t"],
    trim: true,
    relaxColumnCount: true,
    skipRecordsWithError: true,
  });
  return records.map((record) => {
    const cells = Object.entries(record).map(([name, cell]) => [name, numberIn(cell)] as const);
    return Object.fromEntries(cells.flatMap(([name, value]) => (value === undefined ? [] : [[name, value]])));
  });
}

/** Read as a printed line is, since Python writes `NaN` into its JSON. */
function jsonRow(line: string): MetricRow["values"] {
  const { counters = {}, values = [], rank } = readLine(line) ?? {};
  return { ...counters, ...Object.fromEntries(values), ...(rank !== undefined && { rank }) };
}
