import { numberIn } from "./numbers.ts";
import { counterName, LINES, type NamedValue, type Reading, sortValues } from "./reading.ts";

const RULE = /^[\s|+┃│╭╮╰╯┏┓┡┩└┘┌┐├┤┬┴┼┳╇]*[-=─━]{3}[-=─━\s|+:┃│╭╮╰╯┏┓┡┩└┘┌┐├┤┬┴┼┳╇]*$/;
const BOX_ROW = /^\s*[|│]([^|│]+)[|│]([^|│]*)[|│]\s*$/;

const tableReading = (named: NamedValue[]): Reading => ({
  source: LINES,
  label: "",
  format: "tables",
  ...sortValues(named),
});

/**
 * Reads the two kinds of table that span lines: a box of names and values for each step, as Stable-Baselines3 draws,
 * and a row for each step under one header.
 */
export class TableReader {
  #box: NamedValue[] = [];
  #section = "";
  #header?: string[];

  /** Returns what this line completes, or `undefined` if it is no part of a table. */
  add(line: string): Reading[] | undefined {
    if (RULE.test(line)) return this.#closeBox();
    return this.#readColumns(line) ?? this.#readBoxRow(line);
  }

  #closeBox(): Reading[] {
    const named = this.#box;
    this.#box = [];
    this.#section = "";
    return named.length > 0 ? [tableReading(named)] : [];
  }

  #readBoxRow(line: string): [] | undefined {
    const [, name, cell = ""] = BOX_ROW.exec(line) ?? [];
    if (name === undefined || /\d [ |]*$/.test(name.replace(/\S\d+/g, ""))) return undefined;
    const value = numberIn(cell);
    if (!cell.trim()) this.#section = name.trim();
    else if (value === undefined) return undefined;
    else this.#box.push([this.#section + name.trim(), value]);
    return [];
  }

  #readColumns(line: string): Reading[] | undefined {
    const cells = cellsOf(line);
    const isHeader = cells.length > 1 && cells.some(counterName) && cells.every(isColumnName);
    if (isHeader) this.#header = cells;
    const header = this.#header;
    if (isHeader || cells.length !== header?.length) return undefined;

    // A count may be written as "3/10".
    const numbers = cells.map((cell) => numberIn(cell.replace(/^(\d+)\/\d+$/, "$1")));
    const named = header.flatMap((name, column): NamedValue[] => {
      const value = numbers[column];
      return value === undefined ? [] : [[name, value]];
    });
    const isRow = 2 * named.length > header.length && named.some(([name]) => counterName(name));
    return isRow ? [tableReading(named)] : undefined;
  }
}

const isColumnName = (cell: string) => /^[\p{L}_][^:=]{0,40}$/u.test(cell) && !/ \d/.test(cell);

function cellsOf(line: string): string[] {
  const separator = [/[|│┃]/, /\t/, /,/].find((candidate) => candidate.test(line)) ?? /\s+/;
  return line
    .split(separator)
    .map((cell) => cell.trim())
    .filter(Boolean);
}
