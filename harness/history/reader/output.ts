import { stripVTControlCharacters } from "node:util";
import { opensNodeWarning } from "../../base/node-warnings.ts";
import { LONGEST_LINE, readLine, untangle } from "./line.ts";
import { patternReader } from "./pattern.ts";
import type { Reading } from "./reading.ts";
import { TableReader } from "./tables.ts";
import { ToolkitLines } from "./toolkit-lines.ts";

export type OutputReader = (line: string) => Reading[];

/** Returns the function that reads one host's output, a line at a time. `pattern` is the user's own. */
export function outputReader(pattern?: string): OutputReader {
  const custom = pattern === undefined ? undefined : patternReader(pattern);
  const tables = new TableReader();
  const toolkit = new ToolkitLines();
  const readPart = (part: string): Reading[] => {
    const tabled = custom ? undefined : tables.add(part);
    return tabled ?? untangle(part).flatMap((piece) => (custom ?? readLine)(piece) ?? []);
  };
  return (line) => {
    if (opensNodeWarning(line)) return [];
    // A bar that is redrawn with backspaces arrives as one line.
    const parts = toolkit
      .programsPartOf(line)
      .split(/[\b]+/)
      .filter(({ length }) => length <= LONGEST_LINE);
    return parts.map(stripVTControlCharacters).flatMap(readPart);
  };
}
