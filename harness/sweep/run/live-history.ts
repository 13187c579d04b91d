import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { StringDecoder } from "node:string_decoder";
import { InputError } from "../../base/errors.ts";
import type { EventBody, History } from "../../history/events.ts";
import type { HistoryWriter } from "../../history/history-file.ts";
import type { ProbeLines } from "../../hosts/probe.ts";

/** A run of a sweep has one attempt on one host. */
export const ON_HOST = { attempt: 1, host: "local" } as const;

const LARGEST_OUTPUT = 64 * 2 ** 20;
/** Each line is read for steps, so a flood of short ones would take minutes for every run. */
const MOST_LINES = 1_000_000;
const LONGEST_LINE = 256 * 1024;
const BYTES_AT_A_TIME = 2 ** 20;

const tooMuchOutput = (limit: string) =>
  new InputError(`A run printed more than ${limit}. Have the program print less, or run fewer steps.`);

/** How much had been printed by a moment. */
export interface OutputMark {
  at: number;
  bytes: number;
}

/** Writes one run's history, and copies into it what the run prints. */
export class LiveHistory {
  readonly marks: OutputMark[] = [];
  readonly #output: number;
  readonly #decoder = new StringDecoder();
  readonly #listeners: ((event: EventBody & { at: number }) => void)[] = [];
  #bytes = 0;
  #lines = 0;
  #unfinished = "";
  #isRedrawing = false;
  #latest = 0;

  constructor(
    private readonly writer: HistoryWriter,
    outputFile: string,
    readonly probe: ProbeLines,
  ) {
    this.#output = openSync(outputFile, "w+");
  }

  /** A time that no earlier event has, so that sorting by it keeps their order. */
  now(): number {
    this.#latest = Math.max(this.#latest + 0.001, performance.timeOrigin + performance.now());
    return this.#latest;
  }

  record(body: EventBody, at = this.now()): void {
    const event = { ...body, at };
    this.writer.record(event);
    for (const listener of this.#listeners) listener(event);
  }

  listen(listener: (event: EventBody & { at: number }) => void): void {
    this.#listeners.push(listener);
  }

  /** Records what has been printed since the last call, and returns how many bytes there are in all. */
  catchUp({ isStill = false } = {}): number {
    const { size } = fstatSync(this.#output);
    if (size > LARGEST_OUTPUT) throw tooMuchOutput(`${LARGEST_OUTPUT / 2 ** 20} MiB`);
    if (size > this.#bytes) this.marks.push({ at: this.now(), bytes: this.#bytes });
    while (size > this.#bytes) {
      const fresh = Buffer.allocUnsafe(Math.min(size - this.#bytes, BYTES_AT_A_TIME));
      const length = readSync(this.#output, fresh, 0, fresh.length, this.#bytes);
      // Where calls cannot be held, a program that opens /dev/stdout anew empties the file.
      if (length === 0) break;
      this.#bytes += length;
      this.#split(this.#decoder.write(fresh.subarray(0, length)));
    }
    for (const event of this.probe.fresh(ON_HOST)) this.record(event);
    // A bar's frame is ended only by the next one, and would otherwise seem to come after a save that it came before.
    if ((isStill && this.#isRedrawing) || this.#unfinished.length > LONGEST_LINE) this.#endLine();
    return size;
  }

  /** Records the last of the output. */
  endOutput(): void {
    this.catchUp();
    this.#endLine();
  }

  async close(): Promise<History> {
    closeSync(this.#output);
    this.probe.close();
    return this.writer.close();
  }

  abandon(): void {
    closeSync(this.#output);
    this.probe.close();
    this.writer.abandon();
  }

  #split(text: string): void {
    for (const piece of text.split(/([\r\n]+)/)) {
      if (!/^[\r\n]/.test(piece)) {
        this.#unfinished += piece;
        continue;
      }
      this.#endLine();
      this.#isRedrawing = piece.endsWith("\r");
    }
  }

  #endLine(): void {
    if (this.#unfinished && ++this.#lines > MOST_LINES) throw tooMuchOutput(`${MOST_LINES.toLocaleString("en")} lines`);
    for (let start = 0; start < this.#unfinished.length; start += LONGEST_LINE)
      this.record({ type: "output", ...ON_HOST, line: this.#unfinished.slice(start, start + LONGEST_LINE) });
    this.#unfinished = "";
  }
}
