import { groupBy } from "../../base/group-by.ts";
import { LONGEST_LINE } from "./line.ts";
import {
  countersOf,
  isComment,
  LINES_SAMPLED,
  LONGEST_PREAMBLE,
  type MetricRows,
  rowOf,
  valuesOfCell,
  valuesOfText,
} from "./metric-rows.ts";
import type { NamedValue } from "./reading.ts";

const STRING_OR_WORD = /"[^"\\]*(?:\\.[^"\\]*)*"|(-?Infinity|NaN)/g;

const opensRecord = (line: string) => /^\s*\{/.test(line);
const isRecord = (line: string) => opensRecord(line) && line.trimEnd().endsWith("}");

/** Nothing, unless most of the lines are records and some of those have a counter. */
export function readJsonLines(lines: string[]): MetricRows | undefined {
  const content = lines.filter((line) => !isComment(line));
  const first = content.findIndex(opensRecord);
  // One document that is spread over lines may have records in it too.
  if (first < 0 || first > LONGEST_PREAMBLE || /^\s*[[{]\s*$/.test(content[0] as string)) return undefined;
  const sample = content.slice(first, first + LINES_SAMPLED);
  const records = sample.filter(isRecord);
  // A lone record with long lists in it is a save.
  const isSave = sample.length === 1 && records.some((line) => line.length > LONGEST_LINE && line.includes("["));
  if (isSave || 2 * records.length < sample.length) return undefined;
  if (!records.some((line) => countersOf(rowOf(valuesOfRecord(line) ?? [])).length > 0)) return undefined;

  const read: MetricRows = { rows: [], faults: [] };
  const start = lines.indexOf(content[first] as string);
  for (const [index, line] of lines.entries()) {
    if (index < start || isComment(line)) continue;
    const named = opensRecord(line) ? valuesOfRecord(line) : valuesOfText(line);
    if (!named) read.faults.push(`line ${index + 1} is not one whole JSON record`);
    else if (named.length > 0) read.rows.push(rowOf(named));
  }
  return read;
}

/** Python writes `NaN` and `Infinity` into its JSON, and a dict that it prints has other quotes. */
function valuesOfRecord(line: string): NamedValue[] | undefined {
  let record: unknown;
  try {
    record = JSON.parse(line.replace(STRING_OR_WORD, (all, word) => (word ? `"${word}"` : all)));
  } catch {
    return isRecord(line) && /^\s*\{'/.test(line) && line.length <= LONGEST_LINE ? valuesOfText(line) : undefined;
  }
  const leaves = [...leavesOf(record, "", "")];
  const namesakes = groupBy(leaves, ({ name }) => name);
  return leaves.map(({ name, path, value }) => [namesakes.get(name)?.length === 1 ? name : path + name, value]);
}

/** A value goes by its own key. `path` has the keys above it, to tell namesakes apart. */
function* leavesOf(
  node: unknown,
  name: string,
  path: string,
): Generator<{ name: string; path: string; value: number | null }> {
  if (node === null || typeof node === "number") yield { name, path, value: node };
  else if (typeof node === "string") {
    const own = valuesOfCell(name, node);
    for (const [each, value] of own.length > 0 ? own : valuesOfText(node)) yield { name: each, path, value };
  } else if (Array.isArray(node))
    for (const [index, item] of node.entries())
      yield* leavesOf(item, node.length > 1 ? `${name}[${index}]` : name, path);
  else if (typeof node === "object")
    for (const [key, item] of Object.entries(node)) yield* leavesOf(item, key, name ? `${path}${name}/` : path);
}
