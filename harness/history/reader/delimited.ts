// Tables with a header: CSV, and its kin with other separators.
import { parse } from "csv-parse/sync";
import {
  isComment,
  LINES_SAMPLED,
  LONGEST_PREAMBLE,
  type MetricRows,
  rowOf,
  valuesOfCell,
  valuesOfText,
} from "./metric-rows.ts";
import { counterName, type NamedValue } from "./reading.ts";

interface Separator {
  delimiter: string;
  /** Runs of spaces that stand for one delimiter. */
  gap?: RegExp;
}

/** The comma comes late, since the cells between the others may hold decimal commas. */
const SEPARATORS: Separator[] = [
  ...["\t", ";", "|", ",", ":"].map((delimiter) => ({ delimiter })),
  { delimiter: " ", gap: /\s+/g },
  { delimiter: "\t", gap: /\s{2,}/g },
];

const LINES_SEARCHED = 1000;

const hasNumber = (cell = "") => valuesOfCell("", withDecimalPoint(cell)).length > 0;

/** Beside a counter, a column may be named by a number, such as a class. */
const isHeader = (cells: string[]) =>
  cells.length > 1 && cells.some(counterName) && !hasNumber(cells[cells.findIndex(counterName) + 1]);

/** Nothing, unless a header names a counter and most of the lines below it are rows. */
export function readDelimited(lines: string[]): MetricRows | undefined {
  const found = findHeader(lines);
  if (!found) return undefined;
  const { start, separator } = found;
  let { header } = found;
  const faults: string[] = [];
  const body = lines.map((line, index) => (index <= start || isComment(line) ? "" : line));
  const records = split(body, separator, (line) => faults.push(`a quote is still open at line ${line}`));
  const hasDecimalCommas = usesDecimalCommas(
    records.flatMap(({ cells }) => cells),
    separator,
  );

  const rows = records.flatMap(({ cells, line }) => {
    if (isHeader(cells) && !cells.some(hasNumber)) {
      header = cells;
      return [];
    }
    const filled = cells.findLastIndex(Boolean) + 1;
    const isRow = separator.gap ? 2 * cells.filter(hasNumber).length >= cells.length || hasCount(cells, header) : true;
    if (isRow && filled > header.length && cells.some(hasNumber)) {
      faults.push(`line ${line} has ${filled} cells under a header of ${header.length}`);
      return [];
    }
    const named = (isRow ? cells : []).flatMap((cell, column) => {
      const name = header[column] ?? "";
      const own = valuesOfCell(name, plainNumber(cell, hasDecimalCommas, Boolean(counterName(name))));
      if (own.length > 0 || !hasCount(cells, header)) return own;
      // A cell may hold "loss=0.5 acc=0.9".
      return valuesOfText(cell).map(([inner, value]): NamedValue => [`${name} ${inner}`, value]);
    });
    const values = named.length > 0 ? named : valuesOfText(lines[line - 1] ?? "");
    return values.length > 0 ? [rowOf(values)] : [];
  });
  return { rows, faults };
}

const hasCount = (cells: string[], header: string[]) =>
  header.some((name, column) => counterName(name) && hasNumber(cells[column]));

function findHeader(lines: string[]) {
  let preamble = 0;
  for (const [start, line] of lines.slice(0, LINES_SEARCHED).entries()) {
    if (!isComment(line) && preamble++ > LONGEST_PREAMBLE) break;
    if (!line.split(/[^\w/]+/).some(counterName)) continue;
    const below = lines.slice(start + 1, start + LINES_SAMPLED).filter((each) => !isComment(each) && /\d/.test(each));
    const fits = SEPARATORS.flatMap((separator) => {
      // NumPy writes its header as a comment.
      const header = split([line.replace(/^\s*#+ ?/, "")], separator)[0]?.cells ?? [];
      if (!isHeader(header)) return [];
      const records = split(below, separator).map(({ cells }) => cells);
      const rows = records.filter((cells) => cells.length > 1 && hasCount(cells, header));
      // A title may name a counter too, but the true header then stands between it and the rows.
      const next = lines.slice(start + 1, start + LINES_SAMPLED).find((each) => !isComment(each) && /\w/.test(each));
      const nextCells = split([next ?? ""], separator)[0]?.cells ?? [];
      const isTitle = isHeader(nextCells) && !nextCells.some(hasNumber);
      const awaitsRows = next === undefined && /[,;\t]/.test(line) && !isComment(line);
      const isProse = rows.length === 0 && !awaitsRows;
      if (isTitle || isProse || 2 * rows.length < records.length) return [];
      return [{ start, separator, header, isEven: rows[0]?.length === header.length }];
    });
    const found = fits.find(({ isEven }) => isEven) ?? (isComment(line) ? undefined : fits[0]);
    if (found) return found;
  }
  return undefined;
}

function split(lines: string[], { delimiter, gap }: Separator, onOpenQuote?: (line: number) => void) {
  const records: { cells: string[]; line: number }[] = [];
  parse((gap ? lines.map((line) => line.trim().replace(gap, delimiter)) : lines).join("\n"), {
    delimiter,
    recordDelimiter: "\n",
    ltrim: delimiter !== " " && delimiter !== "\t",
    relaxColumnCount: true,
    relaxQuotes: true,
    skipEmptyLines: true,
    skipRecordsWithError: true,
    onSkip: () => void onOpenQuote?.((records.at(-1)?.line ?? 1) + 1),
    onRecord(cells: string[], { lines: line }) {
      records.push({ cells: cells.map((cell) => cell.trim().replace(/^"(.*)"$/, "$1")), line });
      return null;
    },
  });
  return records;
}

/** `1,234` alone could be either, so the other cells decide, and then the separator. */
function usesDecimalCommas(cells: string[], { delimiter }: Separator): boolean {
  const isEither = (cell: string) => /^[-+]?[1-9]\d{0,2},\d{3}$/.test(cell);
  if (cells.some((cell) => /^[-+]?[\d.]+,\d+(e[-+]?\d+)?$/i.test(cell) && !isEither(cell))) return true;
  return delimiter === ";" && !cells.some((cell) => /^[-+]?[\d,]*\.\d+(e[-+]?\d+)?$/i.test(cell));
}

function plainNumber(cell: string, hasDecimalCommas: boolean, isCounter: boolean): string {
  const plain = cell.replace(/^\u2212/, "-").replace(/(?<=^[-+]?\d{1,3}(?:[\s'’]\d{3})*)[\s'’](?=\d{3}\b)/g, "");
  if (!hasDecimalCommas) return plain;
  return isCounter && /^[1-9]\d{0,2}(\.\d{3})+$/.test(plain) ? plain.replaceAll(".", "") : withDecimalPoint(plain);
}

const withDecimalPoint = (cell: string) =>
  cell.replace(/^([-+]?[\d.]+),(?=\d+(?:e[-+]?\d+| ?\D*)$)/i, (_, whole) => `${whole.replaceAll(".", "")}.`);
