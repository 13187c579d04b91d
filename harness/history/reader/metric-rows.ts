// What the readers of each format of metric file share.
import type { EventOf } from "../events.ts";
import { readLine } from "./line.ts";
import { numberIn } from "./numbers.ts";
import { type NamedValue, sortValues } from "./reading.ts";

export interface MetricRow {
  values: EventOf<"metric-row">["values"];
  /** When it was logged, if the file says. */
  at?: number;
}

export interface MetricRows {
  rows: MetricRow[];
  /** Each place that may hold numbers and could not be read, with what is wrong there. */
  faults: string[];
}

/** How many lines of titles and settings may stand above the first row, comments aside. */
export const LONGEST_PREAMBLE = 40;
/** How many lines decide whether a file is made of rows, or is free text with some rows in it. */
export const LINES_SAMPLED = 200;

export const isComment = (line: string): boolean => /^\s*(#|\/\/|$)/.test(line);

export const countersOf = ({ values }: MetricRow): [string, number][] =>
  Object.entries(sortValues(Object.entries(values)).counters).sort();

/** What a row is known by: its counters, and in TensorBoard its tag, since each tag counts in its own way. */
export function positionOfRow(row: MetricRow, format: EventOf<"metric-row">["format"]): string | undefined {
  const counters = countersOf(row);
  if (counters.length === 0) return undefined;
  return JSON.stringify([counters, format === "TensorBoard" && Object.keys(row.values)]);
}

/** The number of a cell, or those of `tensor(0.5)`, `[0.1, 0.2]`, `3/10` and `0.5 ± 0.1`. */
export function valuesOfCell(name: string, cell: string): NamedValue[] {
  const number = numberIn(cell.replace(/^(\d+)\/\d+$/, "$1"));
  if (number !== undefined) return [[name, number]];
  if (!/^[\w.]*[([]|^\S+ ?(±|\+\/-)/.test(cell)) return [];
  const numbers = cell
    .replace(/, \w+=.*/, "")
    .split(/[\s,;()[\]±]+|\+\/-/)
    .flatMap((part) => numberIn(part) ?? []);
  return numbers.map((each, index) => [numbers.length === 1 ? name : `${name}[${index}]`, each]);
}

/** A sentence among the rows is read as if printed. Its words go into the names, so that a notice is taken for no step. */
export function valuesOfText(text: string): NamedValue[] {
  const { label = "", counters = {}, values = [], rank } = readLine(text) ?? {};
  if (values.length === 0) return [];
  const named = values.map(([name, value]): NamedValue => [`${label} ${name}`.trim(), value]);
  return [...Object.entries(counters), ...named, ...(rank === undefined ? [] : [["rank", rank] as NamedValue])];
}

/** A name that comes again gets a number, so that no value hides another. */
export function rowOf(named: NamedValue[]): MetricRow {
  const seen = new Map<string, number>();
  const apart = named.map(([name, value]) => {
    const times = (seen.get(name) ?? 0) + 1;
    seen.set(name, times);
    return [times > 1 ? `${name} (${times})` : name, value];
  });
  return { values: Object.fromEntries(apart) };
}
