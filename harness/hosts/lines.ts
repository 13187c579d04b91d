import type { Readable } from "node:stream";

/** CloudWatch's own limit on an event. A longer line arrives in pieces, so an endless one cannot fill memory. */
const LONGEST_LINE = 256 * 1024;

/** Calls back for each non-empty line. A carriage return ends one too, because progress bars redraw with it. */
export function readLines(stream: Readable, onLine: (line: string) => void): Promise<void> {
  let rest = "";
  stream.setEncoding("utf8");
  stream.on("data", (chunk: string) => {
    const lines = chunk.split(/[\r\n]/);
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    for (const line of lines) if (line) onLine(line);
    for (; rest.length >= LONGEST_LINE; rest = rest.slice(LONGEST_LINE)) onLine(rest.slice(0, LONGEST_LINE));
  });
  return new Promise((resolve) => {
    stream.on("error", () => {});
    stream.once("close", () => {
      if (rest) onLine(rest);
      resolve();
    });
  });
}

/** Keeps the end of a program's output for an error message. */
export class Tail {
  readonly #lines: string[] = [];

  constructor(private readonly size = 20) {}

  add = (line: string): void => {
    if (this.#lines.push(line.slice(0, 2000)) > this.size) this.#lines.shift();
  };

  toString(): string {
    return this.#lines.join("\n");
  }
}
