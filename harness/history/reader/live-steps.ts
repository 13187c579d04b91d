import type { Metrics } from "../events.ts";
import { type OutputReader, outputReader } from "./output.ts";
import { BARS, type Reading, STEP_COUNTERS, shapeOf } from "./reading.ts";

export interface LiveStep {
  step: number;
  metrics: Metrics;
}

/**
 * The steps of a job's host as it prints them, for faults and the `step` events. There is no undisturbed run to learn
 * from yet, so this is a first sight. The judge reads the whole output again.
 */
export class LiveSteps {
  readonly #read: OutputReader;
  /** The epoch that a line with no values announced. */
  #heading?: number;
  /** Lines whose count may be a size or a total, as in `batch=8` and `steps=30`, by shape. One is a step if the next counts on. */
  readonly #doubted = new Map<string, LiveStep | "counts">();
  /** The latest values that were printed with only a fraction of an epoch. The bar beside them counts the steps. */
  #besideBar?: Metrics;
  /** The total of the first bar with no title, which tells it from an evaluation's. */
  #barTotal?: number;
  #barCount = 0;
  #printsFractions = false;

  constructor(pattern?: string) {
    this.#read = outputReader(pattern);
  }

  add(line: string): LiveStep[] {
    return this.#read(line).flatMap((reading) => this.#stepsOf(reading));
  }

  #stepsOf(reading: Reading): LiveStep[] {
    const { counters, source, label } = reading;
    const metrics: Metrics = Object.fromEntries(reading.values.filter(([, value]) => value !== null)) as Metrics;
    const hasValues = Object.keys(metrics).length > 0;
    if (source === BARS) return this.#stepsOfFrame(reading, hasValues ? metrics : undefined);
    // "Resumed at step=40, loss=0.3" names a step without being one.
    if (/\b(resum|restor|load|continu)/i.test(label)) return [];
    if (!hasValues) {
      this.#heading = counters.epoch ?? this.#heading;
      return [];
    }

    const epoch = counters.epoch ?? (reading.isFrame ? this.#heading : undefined);
    const counter = STEP_COUNTERS.find((name) => name in counters);
    if (counter) {
      const step = {
        step: counters[counter] as number,
        metrics: epoch === undefined ? metrics : { ...metrics, epoch },
      };
      const isEvaluation = counter === "count" && epoch === undefined && label !== "";
      if (isEvaluation) return [];
      const mayBeSetting = counter.endsWith("s") || (counter === "batch" && epoch === undefined);
      return mayBeSetting ? this.#onceItCounts(shapeOf(reading), step) : [step];
    }
    if (epoch === undefined) return [];
    this.#printsFractions ||= !Number.isInteger(epoch);
    if (this.#printsFractions) this.#besideBar = { ...metrics, epoch };
    const hasBar = this.#printsFractions && this.#barCount > 0;
    return Number.isInteger(epoch) && !hasBar ? [{ step: epoch, metrics }] : [];
  }

  #stepsOfFrame({ counters, label, total }: Reading, own: Metrics | undefined): LiveStep[] {
    const { count = 0, epoch } = counters;
    if (own) return [{ step: count, metrics: epoch === undefined ? own : { ...own, epoch } }];
    if (label) return [];
    this.#barTotal ??= total;
    const metrics = this.#besideBar;
    if (!metrics || total !== this.#barTotal || count <= this.#barCount) return [];
    this.#barCount = count;
    return [{ step: count, metrics }];
  }

  #onceItCounts(shape: string, step: LiveStep): LiveStep[] {
    const earlier = this.#doubted.get(shape);
    const counts = earlier === "counts" || step.step <= 1 || (earlier !== undefined && earlier.step < step.step);
    this.#doubted.set(shape, counts ? "counts" : step);
    if (!counts) return [];
    return typeof earlier === "object" && earlier.step < step.step ? [earlier, step] : [step];
  }
}
