import type { Moment } from "../../model/faults.ts";
import type { Unit } from "../events.ts";
import { LiveEpochs } from "./live-epochs.ts";
import { type LiveStep, LiveSteps } from "./live-steps.ts";

/** How far a job has come. */
export interface Position {
  step?: number;
  unit?: Unit;
  /** The last epoch that has ended. */
  epoch?: number;
}

/** The units that `afterStep` is meant to count. */
export const countsUpdates = (unit: Unit = "step"): boolean => ["step", "optimizer step", "round"].includes(unit);

/** Follows a running job through its hosts' output and the probe's count, and says when a fault's moment has come. */
export class JobProgress {
  /** How many optimizer steps the probe has seen done, where it follows the job. */
  #updates?: number;
  /** That count when the last epoch was seen to end. */
  #updatesAtEpochEnd?: number;
  #epochUnderWay = 0;
  /** Of all the earlier attempts. */
  #highestEpoch = 0;
  #hosts = new Map<string, { steps: LiveSteps; last?: LiveStep; epoch?: number }>();
  #printed?: LiveStep;
  #epochEnded?: number;
  /** A step that begins anew with each epoch is no count of the whole run. */
  #stepsBeginAnew = false;

  /** `pattern` is the user's own for reading the output. */
  constructor(private readonly pattern?: string) {}

  nextAttempt(): void {
    this.#hosts = new Map();
    this.#updates = this.#printed = this.#epochEnded = undefined;
    this.#highestEpoch = Math.max(this.#highestEpoch, this.#epochUnderWay);
    this.#epochUnderWay = 0;
  }

  countUpdates(done: number | undefined): void {
    this.#updates = done;
    this.#updatesAtEpochEnd ??= done;
  }

  /** Returns the steps that the line holds. */
  read(host: string, line: string): LiveStep[] {
    const own = this.#hosts.get(host) ?? { steps: new LiveSteps(this.pattern, new LiveEpochs(this.#highestEpoch)) };
    this.#hosts.set(host, own);
    const steps = own.steps.add(line);
    const { current, ended } = own.steps.epochs;
    this.#epochUnderWay = Math.max(this.#epochUnderWay, current ?? 0);
    if (ended !== undefined && ended > (this.#epochEnded ?? -1)) {
      this.#epochEnded = ended;
      this.#updatesAtEpochEnd = undefined;
    }
    for (const step of steps) {
      // A line that sums an epoch up must not take the place of a finer count.
      if (this.#printed && countsUpdates(this.#printed.unit) && !countsUpdates(step.unit)) continue;
      const isNewEpoch = (current ?? 0) > (own.epoch ?? Infinity);
      this.#stepsBeginAnew ||= isNewEpoch && step.unit === own.last?.unit && step.step < own.last.step;
      Object.assign(own, { last: step, epoch: current });
      this.#printed = step;
    }
    return steps;
  }

  /** The program's own step or round comes first, then the optimizer's steps, and then whatever else it counts. */
  get position(): Position {
    const { step, unit } = this.#printed ?? {};
    const epoch = this.#epochEnded;
    const isOwnCount = (unit === "step" && !this.#stepsBeginAnew) || unit === "round";
    if (isOwnCount || this.#updates === undefined) return { step, unit, epoch };
    // A bar is drawn only now and then, but goes on from a checkpoint that the probe may not recognise.
    const drawn = unit === "optimizer step" ? step : undefined;
    return { step: Math.max(this.#updates, drawn ?? 0), unit: "optimizer step", epoch };
  }

  hasReached({ afterStep = Infinity, afterEpoch = Infinity }: Moment): boolean {
    const { step = -1, epoch = -1 } = this.position;
    // The line that sums an epoch up often comes before its save. So where the probe shows it, the next update counts.
    const updates = this.#updates;
    const hasGoneOn =
      updates === undefined || updates > (this.#updatesAtEpochEnd ?? updates) || this.#epochUnderWay > afterEpoch;
    return step >= afterStep || (epoch >= afterEpoch && hasGoneOn);
  }
}

/** A warning, for a fault whose `afterStep` was met by something other than steps. */
export function miscounted({ afterStep = Infinity }: Moment, { step = -1, unit }: Position): string | undefined {
  if (step < afterStep || countsUpdates(unit)) return undefined;
  return `afterStep: ${afterStep} fired at ${unit} ${step}, since neither the output nor the probe showed optimizer steps. Print a line such as "step=12 loss=0.31", or aim with afterEpoch.`;
}
