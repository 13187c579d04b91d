import type { Readable } from "node:stream";

/** CloudWatch's own limit on an event. A longer line arrives in pieces, so an endless one cannot fill memory. */
const LONGEST_LINE = 256 * 1024;

/** Calls back for each non-empty line. A carriage return ends one too, because progress bars redraw with it. */
export function readLines(stream: Readable, onLine: (line: string) => void): Promise<void> {
  let rest = "";
  stream.setEncoding("utf8");
  /** Passes on the whole pieces of a text, and returns what is left. */
  const withoutPieces = (text: string) => {
    let left = text;
    for (; left.length > LONGEST_LINE; left = left.slice(LONGEST_LINE)) onLine(left.slice(0, LONGEST_LINE));
    return left;
  };
  stream.on("data", (chunk: string) => {
    const [first, ...others] = chunk.split(/[\r\n]/);
    rest = withoutPieces(rest + first);
    for (const next of others) {
      if (rest) onLine(rest);
      rest = withoutPieces(next);
    }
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
