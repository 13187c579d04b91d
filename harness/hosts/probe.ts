// How the probe is loaded into a program, and how what it writes is read.
import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { delimiter } from "node:path";
import { shippedFile } from "../base/package-files.ts";
import { type EventBody, eventSchema } from "../history/events.ts";

export const PROBE_FOLDER = shippedFile("python/site");

/** Python then imports a large library in about half the time. It takes `PROBE_FOLDER` on `PYTHONPATH`. */
export const SPARING_COLLECTOR = { SPOTCHECK_SPARES_COLLECTOR: "1" };

/** A restart shows what it lacks at once, so past these only its weights, rates and batches are followed. */
const UPDATES_IN_FULL = 12;

type Place = { attempt: number; host: string };

/** Paths are as the program sees them. */
interface ProbeSettings {
  file: string;
  folder?: string;
  pythonPath?: string;
  isRestart: boolean;
  /** No other run is compared with it. */
  isOnlyJudged?: boolean;
  /** Also give what does not depend on the number of ranks: totals of whole tensors, and single samples. */
  isForResizing?: boolean;
  /** A folder. The program waits before an update for as long as a file there has that update's number as its name. */
  holds?: string;
}

export function probeVariables(probe: ProbeSettings) {
  return {
    PYTHONPATH: [probe.folder ?? PROBE_FOLDER, probe.pythonPath].filter(Boolean).join(delimiter),
    SPOTCHECK_PROBE_FILE: probe.file,
    ...(probe.isForResizing && { SPOTCHECK_PROBE_TOTALS: "1" }),
    ...(probe.isOnlyJudged && { SPOTCHECK_PROBE_ONLY_JUDGED: "1" }),
    ...(probe.holds && { SPOTCHECK_PROBE_HOLDS: probe.holds }),
    ...(probe.isRestart && { SPOTCHECK_PROBE_IN_FULL: String(UPDATES_IN_FULL) }),
  };
}

/** A last line that a kill cut short is left out. */
export function probeEventsIn(text: string, place: Place): EventBody[] {
  return text
    .split("\n")
    .slice(0, -1)
    .map((line) => {
      try {
        const { at: _at, ...event } = eventSchema.parse({ ...JSON.parse(line), ...place, at: 0 });
        return event;
      } catch {
        return { type: "probe", ...place, rank: 0, failure: "it wrote a line that cannot be read" };
      }
    });
}

/** The file that the probe of each of a run's processes adds its events to. */
export class ProbeLines {
  readonly #descriptor: number;
  #bytes = 0;

  constructor(readonly file: string) {
    this.#descriptor = openSync(file, "w+");
  }

  /** Those that were finished since the last call. */
  fresh(place: Place): EventBody[] {
    const unread = Buffer.allocUnsafe(fstatSync(this.#descriptor).size - this.#bytes);
    const length = unread.length > 0 ? readSync(this.#descriptor, unread, 0, unread.length, this.#bytes) : 0;
    const whole = unread.subarray(0, length).lastIndexOf("\n") + 1;
    this.#bytes += whole;
    return probeEventsIn(unread.toString("utf8", 0, whole), place);
  }

  close(): void {
    closeSync(this.#descriptor);
  }
}
