import type { Metrics, Unit } from "../events.ts";
import { LiveCounters } from "./live-counters.ts";
import { LiveEpochs } from "./live-epochs.ts";
import { type OutputReader, outputReader } from "./output.ts";
import { BARS, type Reading, STEP_COUNTERS, shapeOf } from "./reading.ts";

export interface LiveStep {
  step: number;
  /** What `step` counts. */
  unit: Unit;
  metrics: Metrics;
}

/** Any other counter with a name is a `step`. */
const UNITS_OF_COUNTERS: Record<string, Unit> = {
  total_timesteps: "timestep",
  round: "round",
  episode: "episode",
  batch: "batch",
  batch_idx: "batch",
  count: "printed count",
};

/**
 * The steps of a job's host as it prints them, for faults and the `step` events. There is no undisturbed run to learn
 * from yet, so this is a first sight. The judge reads the whole output again.
 */
export class LiveSteps {
  readonly #read: OutputReader;
  /** The epoch that a line with no values announced. */
  #heading?: number;
  /** By shape and rank. */
  readonly #counters = new Map<string, LiveCounters>();
  /** The latest values that were printed with only an epoch, while a bar beside them counts the steps. */
  #besideBar?: Metrics;
  /** The total of the first bar with no title, which tells it from an evaluation's. */
  #barTotal?: number;
  #barCount = 0;
  #lastBarStep = 0;

  constructor(
    pattern?: string,
    readonly epochs = new LiveEpochs(),
  ) {
    this.#read = outputReader(pattern);
  }

  add(line: string): LiveStep[] {
    return this.#read(line).flatMap((reading) => this.#stepsOf(reading));
  }

  #stepsOf(reading: Reading): LiveStep[] {
    const { counters, source, label } = reading;
    const metrics: Metrics = Object.fromEntries(reading.values.filter(([, value]) => value !== null)) as Metrics;
    const hasValues = Object.keys(metrics).length > 0;
    // "Resumed at step=40, loss=0.3" names a step without being one.
    if (source !== BARS && /\b(resum|restor|load|continu)/i.test(label)) return [];
    this.epochs.add(reading);
    if (source === BARS) return this.#stepsOfFrame(reading, hasValues ? metrics : undefined);
    if (!hasValues) {
      this.#heading = counters.epoch ?? this.#heading;
      return [];
    }

    const epoch = counters.epoch ?? (reading.isFrame ? this.#heading : undefined);
    const present = STEP_COUNTERS.filter((name) => name in counters);
    const isEvaluation = present[0] === "count" && epoch === undefined && label !== "";
    if (present.length > 0) return isEvaluation ? [] : this.#countedSteps(reading, present, { metrics, epoch });
    if (epoch === undefined) return [];
    // A bar that is still going when an epoch ends, and has counted more than the epochs, counts the whole run's steps.
    const outrunsEpochs = this.#barCount > epoch + 1 && this.#barCount < (this.#barTotal ?? 0);
    const isFirstBesideBar = !this.#besideBar;
    if (this.#besideBar || outrunsEpochs || !Number.isInteger(epoch)) this.#besideBar = { ...metrics, epoch };
    if (outrunsEpochs && isFirstBesideBar && Number.isInteger(epoch)) return this.#stepOfBar();
    return Number.isInteger(epoch) && this.#lastBarStep === 0 ? [{ step: epoch, unit: "epoch", metrics }] : [];
  }

  #stepsOfFrame({ counters, label, total }: Reading, own: Metrics | undefined): LiveStep[] {
    const { count = 0, epoch } = counters;
    if (own && epoch !== undefined) return [{ step: count, unit: "batch", metrics: { ...own, epoch } }];
    if (own) return [{ step: count, unit: "printed count", metrics: own }];
    if (label) return [];
    this.#barTotal ??= total;
    if (total !== this.#barTotal) return [];
    this.#barCount = count;
    return this.#stepOfBar();
  }

  #stepOfBar(): LiveStep[] {
    if (!this.#besideBar || this.#barCount <= this.#lastBarStep) return [];
    this.#lastBarStep = this.#barCount;
    return [{ step: this.#barCount, unit: "optimizer step", metrics: this.#besideBar }];
  }

  #countedSteps(reading: Reading, present: string[], line: { metrics: Metrics; epoch?: number }): LiveStep[] {
    const key = `${shapeOf(reading)} ${reading.rank}`;
    const own = this.#counters.get(key) ?? new LiveCounters(present);
    this.#counters.set(key, own);
    return own.add({ counters: reading.counters, ...line }).map(({ counter, counters, metrics, epoch }) => ({
      step: counters[counter] as number,
      unit: reading.format === "boosting rounds" ? "round" : (UNITS_OF_COUNTERS[counter] ?? "step"),
      metrics: epoch === undefined ? metrics : { ...metrics, epoch },
    }));
  }
}
