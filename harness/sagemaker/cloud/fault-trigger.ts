import { after, type Clock } from "../../base/clock.ts";
import { JobProgress, type Position } from "../../history/reader/job-progress.ts";
import type { JobFault } from "../../model/faults.ts";
import { type ProbedHosts, UpdateCounter } from "./update-counter.ts";

export interface ArmedFaults {
  faults: JobFault[];
  /** The user's pattern for reading steps. */
  metrics?: string;
}

const PROBE_POLL_MS = 10;

/** Decides when each of a job's faults fires: at most one in an attempt, and each once. */
export class FaultTrigger {
  readonly metrics?: string;
  readonly #waiting: JobFault[];
  readonly #progress: JobProgress;
  /** For `UpdateCounter`, which lasts only one attempt. */
  readonly #stepsByWeights = new Map<string, number>();
  #counter?: UpdateCounter;
  #onFire?: (fault: JobFault, position: Position) => void;
  #cancels: (() => void)[] = [];

  constructor(
    { faults, metrics }: ArmedFaults,
    private readonly clock: Clock,
  ) {
    this.metrics = metrics;
    this.#waiting = [...faults];
    this.#progress = new JobProgress(metrics);
  }

  /** Call it before an attempt's hosts start. Says whether their probes must heed the holds. */
  watch(probed: ProbedHosts | undefined, onFire: (fault: JobFault, position: Position) => void): boolean {
    this.#progress.nextAttempt();
    this.#onFire = onFire;
    const steps = this.#waiting.flatMap(({ afterStep }) => afterStep ?? []);
    if (!probed || this.#waiting.every(({ afterStep, afterEpoch }) => (afterStep ?? afterEpoch) === undefined))
      return false;
    const counter = new UpdateCounter(probed, steps, this.#stepsByWeights);
    this.#counter = counter;
    const polling = setInterval(() => this.#fireIfDue(), PROBE_POLL_MS);
    this.#cancels.push(
      () => clearInterval(polling),
      () => counter.close(),
    );
    return true;
  }

  /** Call it once they have all started. */
  startTimers(): void {
    for (const fault of this.#onFire ? this.#waiting : [])
      if (fault.afterSeconds !== undefined)
        this.#cancels.push(after(this.clock, fault.afterSeconds * 1000, () => this.#fire(fault)));
  }

  read(host: string, line: string): void {
    if (!this.#onFire || this.#waiting.length === 0) return;
    const { epoch } = this.#progress.position;
    this.#progress.read(host, line);
    if (this.#dueFault() || this.#progress.position.epoch !== epoch) this.#fireIfDue();
  }

  /** Nothing more fires in this attempt, and a program that is held may go on. After a firing, freeze the hosts first. */
  rest(): void {
    this.#onFire = this.#counter = undefined;
    for (const cancel of this.#cancels.splice(0)) cancel();
  }

  #dueFault(): JobFault | undefined {
    return this.#waiting.find((fault) => this.#progress.hasReached(fault));
  }

  /** The probe is read first, since its count outranks a line that only counts samples. */
  #fireIfDue(): void {
    if (!this.#onFire) return;
    this.#progress.countUpdates(this.#counter?.read());
    const due = this.#dueFault();
    if (due) this.#fire(due);
    else this.#counter?.letOn();
  }

  #fire(fault: JobFault): void {
    if (!this.#onFire) return;
    this.#waiting.splice(this.#waiting.indexOf(fault), 1);
    this.#onFire(fault, this.#progress.position);
    this.#onFire = undefined;
  }
}
