import type { Dialect } from "../../history/reader/dialect.ts";
import { BARS, LINES } from "../../history/reader/reading.ts";
import type { HeldCall } from "../../hosts/runner.ts";
import { followSteps } from "../run/live-curves.ts";
import type { LiveRun } from "../run/watcher.ts";

/** How a run's steps are read. */
export interface Reading {
  dialect: Dialect;
  metrics?: string;
}

/** Follows a run that is to be struck: how far it is, and which of its processes do the training. */
export class Following {
  /** Those that have printed or changed the checkpoint since its first step. */
  readonly callers = new Set<number>();
  readonly printsSteps: boolean;
  readonly #counts: () => number[];

  constructor(
    private readonly run: LiveRun,
    { dialect, metrics }: Reading,
  ) {
    this.#counts = followSteps(run.log, dialect, metrics);
    this.printsSteps = [LINES, BARS].includes(dialect[0]?.source ?? "");
  }

  /** How many it has told of, as far as its output has been read. */
  get steps(): number {
    return this.#counts()[0] ?? 0;
  }

  /** The same, with all that it has told of by this call. */
  stepsAt(call?: HeldCall): number {
    if (!this.printsSteps) this.run.readMetricFiles();
    this.run.log.catchUp({ isStill: true });
    const { steps } = this;
    if (call?.process && steps > 0) this.callers.add(call.process);
    return steps;
  }
}
