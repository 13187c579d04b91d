import type { State } from "../media/state.ts";
import type { LiveCurves } from "../run/live-curves.ts";
import type { LiveRun, Watcher } from "../run/watcher.ts";

export interface Termination {
  /** The signal is sent once the run has told of this many steps. */
  afterSteps: number;
  /** Without one the signal never reaches the program, and the kill is all that it gets. */
  graceSeconds?: number;
  /** No step of interest is printed before this much output. */
  pausesFrom: number;
  /** Whether the run is held before each line that tells of a step. If not, it is looked at every few milliseconds. */
  isHeld: boolean;
}

/** Sends SIGTERM at a step, kills after the grace period, and keeps the state that is then left. */
export class Terminator implements Watcher {
  readonly pauses = "output";
  readonly pausesFrom: number;
  readonly tickMs = 5;
  left?: State;
  /** How many steps it had told of when the signal was sent. */
  signalledAfter?: number;
  #deadline = Infinity;

  constructor(
    private readonly curves: LiveCurves,
    private readonly termination: Termination,
  ) {
    this.pausesFrom = termination.pausesFrom;
  }

  onStart({ log }: LiveRun): void {
    this.curves.follow(log);
  }

  async onCall(_call: unknown, run: LiveRun): Promise<void> {
    if (this.signalledAfter !== undefined) return;
    const { afterSteps, graceSeconds } = this.termination;
    run.log.catchUp({ isStill: true });
    const [steps = 0] = this.curves.counts();
    if (steps < afterSteps) return;
    this.signalledAfter = steps;
    this.#deadline = Date.now() + (graceSeconds ?? 0) * 1000;
    await (graceSeconds === undefined ? run.kill() : run.terminate());
  }

  async onTick(run: LiveRun): Promise<void> {
    if (Date.now() > this.#deadline) return run.kill();
    if (this.termination.isHeld || this.signalledAfter !== undefined) return;
    await run.frozen(async () => {
      run.readMetricFiles();
      await this.onCall(undefined, run);
    });
  }

  onEnd({ slot }: LiveRun): void {
    this.left = slot.record();
  }
}
