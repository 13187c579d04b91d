import { after, type Clock } from "../../base/clock.ts";
import { LONGEST_LINE } from "../../hosts/lines.ts";
import { escapeControls } from "../contract/log-escapes.ts";

/** One log event, and the lines that it was made of. */
export interface Shipped {
  message: string;
  lines: string[];
}

/** A bar that never ends its line would otherwise never be seen. */
const LONGEST_WAIT_MS = 1000;
const CARRIAGE_RETURN = escapeControls("\r");

/** Makes log events of a host's lines as SageMaker's agent does: escaped, and with a bar's frames in one event. */
export class LogAgent {
  #lines: string[] = [];
  #message = "";
  #cancelWait?: () => void;

  constructor(
    private readonly clock: Clock,
    private readonly ship: (event: Shipped) => void,
  ) {}

  add(line: string, isFrame: boolean): void {
    const escaped = escapeControls(line);
    if (this.#message.length + escaped.length > LONGEST_LINE) this.flush();
    this.#lines.push(line);
    this.#message += isFrame ? escaped + CARRIAGE_RETURN : escaped;
    if (isFrame) this.#cancelWait ??= after(this.clock, LONGEST_WAIT_MS, () => this.flush());
    else this.flush();
  }

  flush(): void {
    this.#cancelWait?.();
    this.#cancelWait = undefined;
    // Escaping can make a line four times as long.
    for (let start = 0; start < this.#message.length; start += LONGEST_LINE)
      this.ship({ message: this.#message.slice(start, start + LONGEST_LINE), lines: this.#lines });
    this.#lines = [];
    this.#message = "";
  }
}
