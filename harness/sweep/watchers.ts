import type { Dialect, Point } from "../history/curve.ts";
import type { Outcome } from "../judge/restart.ts";
import { LiveSteps } from "./live-steps.ts";
import type { LiveRun, Watcher } from "./program.ts";
import type { Snapshot, SnapshotStore } from "./snapshots.ts";

/** Ends a restart that has stopped making steps, or will not stop making them. */
export class Watchdog implements Watcher {
  cutOff?: Outcome["cutOff"];
  readonly #printed: LiveSteps;
  #steps = 0;
  #lastStepAt?: number;

  constructor(
    dialect: Dialect,
    private readonly expectedSteps: number,
    private readonly referenceSeconds: number,
  ) {
    this.#printed = new LiveSteps(dialect);
  }

  onTick = async (run: LiveRun): Promise<void> => {
    this.#lastStepAt ??= Date.now();
    const { count: steps } = await this.#printed.of(run);
    if (steps > this.#steps) this.#lastStepAt = Date.now();
    this.#steps = steps;
    if (steps > 3 * this.expectedSteps + 10) this.cutOff = "runaway";
    else if (Date.now() - this.#lastStepAt > Math.max(10 * this.referenceSeconds, 10) * 1000) this.cutOff = "hang";
    if (this.cutOff) await run.kill();
  };
}

/** Sends SIGTERM once a step has been printed, kills after the grace period, and keeps what is then on disk. */
export class Terminator implements Watcher {
  readonly pauses = "output";
  readonly pausesFrom: number;
  readonly tickMs = 5;
  left?: Snapshot;
  /** The last step that had been printed when the signal was sent. */
  signalledAt?: number;
  readonly #printed: LiveSteps;
  #deadline = Infinity;

  constructor(
    private readonly store: SnapshotStore,
    dialect: Dialect,
    private readonly point: Point,
    /** Without one the signal never reaches the program, and the kill is all that it gets. */
    private readonly graceSeconds: number | undefined,
    private readonly isTraced: boolean,
  ) {
    // Holding a write costs about a millisecond. The margin is for a run that prints less than the undisturbed one.
    this.pausesFrom = 0.9 * point.offset - 2 ** 16;
    this.#printed = new LiveSteps(dialect);
  }

  async onCall(_call: unknown, run: LiveRun): Promise<void> {
    if (this.signalledAt !== undefined) return;
    const { furthest: reached } = await this.#printed.of(run);
    if (reached < this.point.position) return;
    this.signalledAt = reached;
    this.#deadline = Date.now() + (this.graceSeconds ?? 0) * 1000;
    await (this.graceSeconds === undefined ? run.kill() : run.terminate());
  }

  onTick = async (run: LiveRun): Promise<void> => {
    if (Date.now() > this.#deadline) await run.kill();
    else if (!this.isTraced) await this.onCall(undefined, run);
  };

  onEnd(run: LiveRun): void {
    this.left = this.store.take(run.folder);
  }
}
