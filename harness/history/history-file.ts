import { closeSync, mkdirSync, openSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname } from "node:path";
import { InputError, messageOf } from "../job/errors.ts";
import { mask } from "../job/secrets.ts";
import type { EventBody, History, HistoryEvent } from "./events.ts";

const FORMAT = "spotcheck-history";
const VERSION = 1;

/** Appends each event to disk as it happens, so that a killed run leaves its evidence. */
export class HistoryWriter {
  readonly #file: number;

  constructor(
    readonly path: string,
    private readonly secrets: readonly string[] = [],
    private readonly onEvent?: (event: HistoryEvent) => void,
  ) {
    mkdirSync(dirname(path), { recursive: true });
    this.#file = openSync(path, "w");
    writeFileSync(this.#file, `${JSON.stringify({ format: FORMAT, version: VERSION })}\n`);
  }

  record(body: EventBody & { at?: number }): void {
    const line = JSON.stringify({ at: Date.now(), ...body }, (_key, value: unknown) => {
      // JSON has no NaN or Infinity, and a loss that became one is evidence.
      if (typeof value === "number" && !Number.isFinite(value)) return String(value);
      return typeof value === "string" ? mask(value, this.secrets) : value;
    });
    writeFileSync(this.#file, `${line}\n`);
    this.onEvent?.(parseEvent(line));
  }

  /** Checkers get what the file holds, never a copy from memory. */
  close(): Promise<History> {
    closeSync(this.#file);
    return readHistory(this.path);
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
    for await (const line of (await open(path)).readLines()) yield line.trim();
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
  if (header.version !== VERSION) {
    throw new InputError(
      `${path} has format version ${header.version}, and this release reads ${VERSION}. Upgrade spotcheck.`,
    );
  }
}

function parseEvent(line: string): HistoryEvent {
  const event: HistoryEvent = JSON.parse(line);
  if (typeof event.type !== "string" || typeof event.at !== "number") throw new TypeError("not an event");
  if (event.type === "step")
    for (const [name, value] of Object.entries(event.metrics)) event.metrics[name] = Number(value);
  return event;
}
