import type { Readable } from "node:stream";

/** CloudWatch's own limit on an event. A longer line arrives in pieces, so an endless one cannot fill memory. */
export const LONGEST_LINE = 256 * 1024;

/** `isFrame` says that a carriage return ended the line, as when a progress bar redraws. */
export type LineListener = (line: string, isFrame: boolean) => void;

/** Calls back for each non-empty line. */
export function readLines(stream: Readable, onLine: LineListener): Promise<void> {
  let rest = "";
  stream.setEncoding("utf8");
  /** Passes on the whole pieces of a text, and returns what is left. */
  const withoutPieces = (text: string) => {
    let left = text;
    for (; left.length > LONGEST_LINE; left = left.slice(LONGEST_LINE)) onLine(left.slice(0, LONGEST_LINE), false);
    return left;
  };
  stream.on("data", (chunk: string) => {
    for (const [index, piece] of chunk.split(/([\r\n]+)/).entries()) {
      const isEnding = index % 2 === 1;
      if (isEnding && rest) onLine(rest, !piece.includes("\n"));
      rest = isEnding ? "" : withoutPieces(rest + piece);
    }
  });
  return new Promise((resolve) => {
    stream.on("error", () => {});
    stream.once("close", () => {
      if (rest) onLine(rest, false);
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
