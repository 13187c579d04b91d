import { type Reading, shapeOf } from "./reading.ts";

/** Tells from a host's lines, as it prints them, which epochs have ended. They are numbered as the program does. */
export class LiveEpochs {
  /** The epoch that the latest line belongs to. */
  current?: number;
  /** The last one that is known to have ended. */
  ended?: number;
  /** The epoch that each shape of line last named. */
  readonly #lastNamed = new Map<string, number>();
  /** The shapes that were printed twice in one epoch, and so do not sum one up. */
  readonly #repeated = new Set<string>();
  /** Fractions say how many epochs are done, where a whole number names the one that is under way. */
  #printsFractions = false;

  /** `reached` is the highest epoch of the job's earlier attempts, from which this one may go on. */
  constructor(private readonly reached = 0) {}

  add(reading: Reading): void {
    const { epoch, ...otherCounters } = reading.counters;
    if (epoch === undefined) return;
    const shape = shapeOf(reading);
    const before = this.#lastNamed.get(shape);
    this.#lastNamed.set(shape, epoch);
    this.#printsFractions ||= !Number.isInteger(epoch);
    // "epoch=10" among the settings is a total. A count is believed if it follows on, or comes again.
    if (before === undefined && epoch > Math.max(this.reached, this.current ?? 0) + 1 && !this.#printsFractions) return;
    if (before === epoch) this.#repeated.add(shape);
    const sumsUp = Object.keys(otherCounters).length === 0 && reading.values.length > 0 && !this.#repeated.has(shape);
    const ended = this.#printsFractions || sumsUp ? Math.floor(epoch) : epoch - 1;
    // A first line of epoch 1 does not show that there was an epoch 0.
    if (ended >= Math.floor(this.current ?? epoch)) this.ended = Math.max(this.ended ?? ended, ended);
    else if (epoch > 1) this.ended ??= ended;
    this.current = epoch;
  }
}
