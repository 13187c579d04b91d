import { statSync } from "node:fs";
import { join } from "node:path";
import type { Outcome } from "../checkers/restart.ts";
import { type Dialect, readCurve } from "../history/curve.ts";
import type { HeldCall } from "../hosts/runner.ts";
import { isLog } from "./file-names.ts";
import type { LiveRun, Watcher } from "./program.ts";
import { changedPaths, type Snapshot, type SnapshotStore, sizeOf, stampOfFolder } from "./snapshots.ts";

/** One change to the checkpoint folder, and the state that it left. */
export interface Change {
  snapshot: Snapshot;
  paths: string[];
  /** How much had been printed when it was made. */
  offset: number;
  background: boolean;
}

/** Past this size a growing file is copied each time it has doubled, or the work would grow with its square. */
const EVERY_WRITE_BYTES = 8 * 2 ** 20;

/** Copies the folder after each change. A traced run is held before each call, and any other is sampled. */
export class Recorder implements Watcher {
  readonly pauses = "changes";
  readonly tickMs = 2;
  readonly changes: Change[] = [];
  /** Whether some writes to a large file were passed over. */
  thinned = false;
  #latest: Snapshot;
  #previous?: HeldCall & { offset: number };
  #stamp = "";

  constructor(
    private readonly store: SnapshotStore,
    initial: Snapshot,
    private readonly isTraced: boolean,
  ) {
    this.#latest = initial;
  }

  onCall(call: HeldCall, run: LiveRun): void {
    if (call.kind === "write" && this.#previous?.kind === "write" && call.path === this.#previous.path) {
      const copied = sizeOf(this.#latest.get(call.path));
      const isThinned =
        copied > EVERY_WRITE_BYTES &&
        (statSync(join(run.folder, call.path), { throwIfNoEntry: false })?.size ?? 0) < 2 * copied;
      this.thinned ||= isThinned;
      if (isThinned) return;
    }
    // What is seen before this call is the work of the one before it.
    this.onEnd(run);
    this.#previous = { ...call, offset: run.outputSize() };
  }

  onTick = async (run: LiveRun): Promise<void> => {
    if (this.isTraced || stampOfFolder(run.folder) === this.#stamp) return;
    await run.frozen(async () => {
      this.#stamp = stampOfFolder(run.folder);
      this.onEnd(run);
    });
  };

  onEnd(run: LiveRun): void {
    const snapshot = this.store.take(run.folder, this.#previous?.path);
    const paths = changedPaths(this.#latest, snapshot).filter((path) => !isLog(path));
    this.#latest = snapshot;
    if (paths.length > 0)
      this.changes.push({
        snapshot,
        paths,
        offset: this.#previous?.offset ?? run.outputSize(),
        background: this.#previous?.background ?? true,
      });
  }
}

/** Ends a restart that has stopped making steps, or will not stop making them. */
export class Watchdog implements Watcher {
  cutOff?: Outcome["cutOff"];
  #steps = 0;
  #size = 0;
  #lastStepAt?: number;

  constructor(
    private readonly dialect: Dialect,
    private readonly expectedSteps: number,
    private readonly referenceSeconds: number,
  ) {}

  onTick = async (run: LiveRun): Promise<void> => {
    this.#lastStepAt ??= Date.now();
    const steps = run.outputSize() > this.#size ? readCurve(await run.output(), this.dialect).length : this.#steps;
    if (steps > this.#steps) this.#lastStepAt = Date.now();
    [this.#steps, this.#size] = [steps, run.outputSize()];
    if (steps > 3 * this.expectedSteps + 10) this.cutOff = "runaway";
    else if (Date.now() - this.#lastStepAt > Math.max(10 * this.referenceSeconds, 10) * 1000) this.cutOff = "hang";
    if (this.cutOff) await run.kill();
  };
}

/** Sends SIGTERM once a step has been printed, kills after the grace period, and keeps what is then on disk. */
export class Terminator implements Watcher {
  readonly pauses = "output";
  readonly tickMs = 5;
  left?: Snapshot;
  /** The last step that had been printed when the signal was sent. */
  signalledAt?: number;
  #deadline = Infinity;
  #size = 0;

  constructor(
    private readonly store: SnapshotStore,
    private readonly dialect: Dialect,
    private readonly position: number,
    /** Without one the signal never reaches the program, and the kill is all that it gets. */
    private readonly graceSeconds: number | undefined,
    private readonly isTraced: boolean,
  ) {}

  async onCall(_call: unknown, run: LiveRun): Promise<void> {
    if (this.signalledAt !== undefined || run.outputSize() === this.#size) return;
    this.#size = run.outputSize();
    const reached = readCurve(await run.output(), this.dialect).at(-1)?.position ?? -Infinity;
    if (reached < this.position) return;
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
