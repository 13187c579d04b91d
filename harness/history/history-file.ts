import { closeSync, mkdirSync, openSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname } from "node:path";
import { InputError, messageOf, requireVersion, StorageError } from "../base/errors.ts";
import { mask } from "../base/secrets.ts";
import { type EventBody, type EventOf, eventSchema, type History, type HistoryEvent } from "./events.ts";
import { type OutputReader, outputReader } from "./reader/output.ts";

const FORMAT = "spotcheck-history";
/** Version 2 added kinds of event, and changed none. */
const VERSION = 2;

// The judge holds a history in memory, so what a program can put into one is bounded.
const MOST_BYTES = { output: 16 * 2 ** 20, countedOutput: 56 * 2 ** 20, update: 32 * 2 ** 20, step: 64 * 2 ** 20 };
const LARGEST_FILE = 128 * 2 ** 20;
const LAST_LINES = 100;
/** Fields that hold only spotcheck's words. A password such as "output" must not blank them out. */
const OWN_WORDS = [
  "type",
  "status",
  "change",
  "kind",
  "operation",
  "unsynced",
  "times",
  "format",
  "because",
  "digest",
  "unit",
  "whole",
  "layout",
  "did",
  "missed",
];

/** Appends each event to disk as it happens, so that a killed run leaves its evidence. */
export class HistoryWriter {
  readonly #file: number;
  readonly #bytes = { output: 0, step: 0 };
  /** Once there is too much output, its lines wait here in order. Of those that are pushed out, only steps are written. */
  readonly #lastLines: { event: EventOf<"output">; holdsAStep: boolean }[] = [];
  #linesLeftOut = 0;
  /** Tells which lines of a flood hold steps. */
  #read: OutputReader = outputReader();
  readonly #attemptsUnprobed = new Set<number>();
  #failure?: unknown;

  constructor(
    readonly path: string,
    private readonly secrets: readonly string[] = [],
    private readonly onEvent?: (event: HistoryEvent) => void,
  ) {
    try {
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, `${JSON.stringify({ format: FORMAT, version: VERSION })}\n`);
      this.#file = openSync(path, "a");
    } catch (error) {
      throw this.#cannotWrite(error);
    }
  }

  /** Throws only for one step too many. A write that fails is reported by `close`, since output arrives unawaited. */
  record(body: EventBody & { at?: number }): void {
    const event = { at: Date.now(), ...body };
    if (event.type === "run-started") this.#read = outputReader(event.metrics);
    if (event.type === "step" && this.#bytes.step > MOST_BYTES.step) {
      throw new InputError(
        `The run's steps fill more than ${MOST_BYTES.step / 2 ** 20} MiB of its history, by step ${event.step}. Print a step line less often.`,
      );
    }
    if ((event.type === "update" || event.type === "saving") && this.#bytes.step > MOST_BYTES.update) {
      this.#giveUpOnProbe(event);
      return;
    }
    let written: string | undefined;
    if (event.type === "output" && this.#bytes.output > MOST_BYTES.output) this.#queue(event);
    else written = this.#write(event);
    this.onEvent?.(parseEvent(written ?? this.#encode(event)));
  }

  /** The judge gets what the file holds, never a copy from memory. */
  async close(): Promise<History> {
    this.abandon();
    if (this.#failure) throw this.#cannotWrite(this.#failure);
    return readHistory(this.path);
  }

  /** Closes the file of a run that has failed for a reason of its own. */
  abandon(): void {
    const [first] = this.#lastLines;
    if (first && this.#linesLeftOut > 0)
      this.#write({ ...first.event, line: `spotcheck: ${this.#linesLeftOut} lines of output are left out here` });
    for (const { event } of this.#lastLines) this.#write(event);
    closeSync(this.#file);
  }

  #giveUpOnProbe({ attempt, host, rank }: EventOf<"update" | "saving">): void {
    const failure = `it filled ${MOST_BYTES.update / 2 ** 20} MiB of the history`;
    if (!this.#attemptsUnprobed.has(attempt)) this.record({ type: "probe", attempt, host, rank, failure });
    this.#attemptsUnprobed.add(attempt);
  }

  /** Lines with a counter are kept whole, since the judge reads its steps from them. */
  #queue(event: EventOf<"output">): void {
    const holdsAStep =
      this.#bytes.output <= MOST_BYTES.countedOutput &&
      this.#read(event.line).some(({ counters }) => Object.keys(counters).length > 0);
    const line = holdsAStep ? event.line : mask(event.line, this.secrets).slice(0, 2000);
    this.#lastLines.push({ event: { ...event, line }, holdsAStep });
    const oldest = this.#lastLines.length > LAST_LINES ? this.#lastLines.shift() : undefined;
    if (oldest?.holdsAStep) this.#write(oldest.event);
    else if (oldest) this.#linesLeftOut++;
  }

  /** Returns the event's line. */
  #write(event: HistoryEvent): string {
    const line = `${this.#encode(event)}\n`;
    if (event.type === "output") this.#bytes.output += Buffer.byteLength(line);
    if (["step", "update", "saving"].includes(event.type)) this.#bytes.step += Buffer.byteLength(line);
    try {
      // After a line that was cut short, another would make the file a damaged one.
      if (!this.#failure) writeFileSync(this.#file, line);
    } catch (error) {
      this.#failure = error;
    }
    return line;
  }

  #encode(event: HistoryEvent): string {
    return JSON.stringify(event, (key, value: unknown) => {
      // JSON has no NaN or Infinity, and a loss that became one is evidence.
      if (typeof value === "number" && !Number.isFinite(value)) return String(value);
      return typeof value === "string" && !OWN_WORDS.includes(key) ? mask(value, this.secrets) : value;
    });
  }

  #cannotWrite(cause: unknown): StorageError {
    return new StorageError(`Cannot write the history ${this.path}: ${messageOf(cause)}`, { cause });
  }
}

/** Reads a run's `history.jsonl`. A last line that a kill cut short is left out. */
export async function readHistory(path: string): Promise<History> {
  const events: HistoryEvent[] = [];
  let headed = false;
  let damagedLine: number | undefined;
  let number = 0;
  for await (const line of linesOf(path)) {
    number++;
    if (!line) continue;
    if (damagedLine)
      throw new InputError(`Line ${damagedLine} of ${path} is not an event. The file was edited or damaged.`);
    if (!headed) {
      checkHeader(line, path);
      headed = true;
      continue;
    }
    try {
      events.push(parseEvent(line));
    } catch {
      damagedLine = number;
    }
  }
  if (!headed) checkHeader("", path);
  return { path, events: events.sort((a, b) => a.at - b.at) };
}

async function* linesOf(path: string): AsyncGenerator<string> {
  try {
    const file = await open(path);
    try {
      if ((await file.stat()).size > LARGEST_FILE)
        throw new Error(`it is larger than ${LARGEST_FILE / 2 ** 20} MiB, which no history is`);
      for await (const line of file.readLines()) yield line.trim();
    } finally {
      await file.close();
    }
  } catch (error) {
    throw new InputError(`Cannot read the history ${path}: ${messageOf(error)}`, { cause: error });
  }
}

function checkHeader(line: string, path: string): void {
  let header: { format?: unknown; version?: unknown } | null = null;
  try {
    header = JSON.parse(line);
  } catch {}
  if (header?.format !== FORMAT) {
    throw new InputError(`${path} is not a spotcheck history in UTF-8. Give the history.jsonl that a run wrote.`);
  }
  if (header.version !== 1) requireVersion(path, header.version, VERSION);
}

const parseEvent = (line: string): HistoryEvent => eventSchema.parse(JSON.parse(line));
