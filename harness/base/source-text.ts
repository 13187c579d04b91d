import { readFileSync } from "node:fs";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";

const LINES_AROUND = 3;
const LONGEST_LINE = 300;

/** Source text as editors save it. Nothing, for a file that is not there. */
export function sourceTextOf(file: string): string | undefined {
  try {
    return legacyHookDecode(readFileSync(file)).replace(/\r\n?/g, "\n");
  } catch {
    return undefined;
  }
}

/** A few lines round one, and the number of the first. */
export function excerptOf(file: string, line: number): { first: number; lines: string[] } | undefined {
  const first = Math.max(1, line - LINES_AROUND);
  const lines = sourceTextOf(file)
    ?.split("\n")
    .slice(first - 1, line + LINES_AROUND);
  // A line that is cut could keep the first half of a secret, which would then not be known for one.
  return lines && { first, lines: lines.map((each) => (each.length > LONGEST_LINE ? "…" : each)) };
}
