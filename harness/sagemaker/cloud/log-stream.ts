import { appendFileSync, closeSync, openSync, readSync } from "node:fs";
import { dirname } from "node:path";
import type { Clock } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import { ApiError } from "./api-error.ts";

/** Holds the longest line that a host can print. */
export const PAGE_BYTES = 2 ** 20;
/** A program that prints in an endless loop would otherwise fill the disk long before its timeout. */
const LARGEST_STREAM = 2 * 2 ** 30;
const NEWLINE = 10;

export interface LogEvent {
  timestamp: number;
  message: string;
  /** Where it begins and ends in its stream. */
  start: number;
  end: number;
}

/** What one host printed in one attempt. It is a file of `TIMESTAMP MESSAGE` lines, so a flood costs no memory. */
export class LogStream {
  readonly created: number;
  firstAt?: number;
  lastAt?: number;
  #written = 0;
  /** How much of that can be read. */
  #delivered = 0;
  #pending = "";
  #failure?: unknown;

  constructor(
    readonly name: string,
    private readonly file: string,
    private readonly clock: Clock,
    private readonly afterLag: (deliver: () => void) => void,
  ) {
    this.created = clock.now();
  }

  append(message: string): void {
    this.lastAt = this.clock.now();
    this.firstAt ??= this.lastAt;
    if (!this.#pending) queueMicrotask(() => this.#flush());
    this.#pending += `${this.lastAt} ${message.replaceAll("\n", " ")}\n`;
  }

  get size(): number {
    // Lines that are missing would look like steps that were skipped.
    if (this.#failure)
      throw new ApiError(
        "InvalidOperationException",
        `The local cloud cannot keep the log ${this.name} in ${dirname(this.file)}: ${messageOf(this.#failure)}`,
      );
    return this.#delivered;
  }

  /** Makes this much readable, by default all that was printed. */
  deliver(bytes = this.#written): void {
    this.#delivered = Math.max(this.#delivered, bytes);
  }

  /** The events that lie whole in the page after this place. */
  after(place: number): LogEvent[] {
    return this.#eventsIn(place, place + PAGE_BYTES);
  }

  /** The events that lie whole in the page before this place. */
  before(place: number): LogEvent[] {
    return place <= PAGE_BYTES ? this.#eventsIn(0, place) : this.#eventsIn(place - PAGE_BYTES, place).slice(1);
  }

  #eventsIn(from: number, to: number): LogEvent[] {
    const bytes = Buffer.alloc(Math.max(0, Math.min(to, this.size) - from));
    if (bytes.length === 0) return [];
    const file = openSync(this.file, "r");
    try {
      readSync(file, bytes, { position: from });
    } finally {
      closeSync(file);
    }
    const events: LogEvent[] = [];
    let start = 0;
    for (let end = bytes.indexOf(NEWLINE); end >= 0; end = bytes.indexOf(NEWLINE, start)) {
      const line = bytes.toString("utf8", start, end);
      const space = line.indexOf(" ");
      events.push({
        timestamp: Number(line.slice(0, space)),
        message: line.slice(space + 1),
        start: from + start,
        end: from + end + 1,
      });
      start = end + 1;
    }
    return events;
  }

  #flush(): void {
    try {
      if (this.#written > LARGEST_STREAM) throw new Error("a host printed more than 2 GiB. Have it print less.");
      if (!this.#failure) appendFileSync(this.file, this.#pending);
      this.#written += Buffer.byteLength(this.#pending);
    } catch (error) {
      this.#failure = error;
    }
    this.#pending = "";
    const written = this.#written;
    this.afterLag(() => this.deliver(written));
  }
}
