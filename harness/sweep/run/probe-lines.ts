import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { type EventBody, eventSchema } from "../../history/events.ts";

/** The file that the probe of each of a run's processes adds its events to. */
export class ProbeLines {
  readonly #descriptor: number;
  #bytes = 0;

  constructor(readonly file: string) {
    this.#descriptor = openSync(file, "w+");
  }

  /** Those that were finished since the last call. */
  fresh(place: { attempt: number; host: string }): EventBody[] {
    const unread = Buffer.allocUnsafe(fstatSync(this.#descriptor).size - this.#bytes);
    const length = unread.length > 0 ? readSync(this.#descriptor, unread, 0, unread.length, this.#bytes) : 0;
    const whole = unread.subarray(0, length).lastIndexOf("\n") + 1;
    this.#bytes += whole;
    const lines = unread.toString("utf8", 0, whole).split("\n").slice(0, -1);
    return lines.map((line) => {
      try {
        return eventSchema.parse({ ...JSON.parse(line), ...place, at: 0 });
      } catch {
        return { type: "probe", ...place, rank: 0, failure: "it wrote a line that cannot be read" };
      }
    });
  }

  close(): void {
    closeSync(this.#descriptor);
  }
}
