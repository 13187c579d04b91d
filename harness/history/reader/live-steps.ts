import type { Metrics, Unit } from "../events.ts";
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
  /** Lines whose count may be a size or a total, as in `batch=8` and `steps=30`, by shape. One is a step if the next counts on. */
  readonly #doubted = new Map<string, LiveStep | "counts">();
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
    const counter = STEP_COUNTERS.find((name) => name in counters);
    if (counter) {
      const step: LiveStep = {
        step: counters[counter] as number,
        unit: reading.format === "boosting rounds" ? "round" : (UNITS_OF_COUNTERS[counter] ?? "step"),
        metrics: epoch === undefined ? metrics : { ...metrics, epoch },
      };
      const isEvaluation = counter === "count" && epoch === undefined && label !== "";
      if (isEvaluation) return [];
      const mayBeSetting = counter.endsWith("s") || (counter === "batch" && epoch === undefined);
      return mayBeSetting ? this.#onceItCounts(shapeOf(reading), step) : [step];
    }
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

  #onceItCounts(shape: string, step: LiveStep): LiveStep[] {
    const earlier = this.#doubted.get(shape);
    const counts = earlier === "counts" || step.step <= 1 || (earlier !== undefined && earlier.step < step.step);
    this.#doubted.set(shape, counts ? "counts" : step);
    if (!counts) return [];
    return typeof earlier === "object" && earlier.step < step.step ? [earlier, step] : [step];
  }
}
