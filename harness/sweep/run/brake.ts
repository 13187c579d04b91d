import { pause } from "../../base/clock.ts";
import type { LiveRun, Watcher } from "./watcher.ts";

const RUNNING_MS = 8;
const FROZEN_MS = 25;

/**
 * Slows a run, so that whatever it measures with a clock comes out otherwise. It is frozen three quarters of the time, and
 * held before it prints, since the steps of a quick program fit between two freezes.
 */
export class Brake implements Watcher {
  readonly pauses = "output";
  readonly tickMs = RUNNING_MS;
  #startedAt = 0;
  #holdsLeft: number;
  readonly #holdMs: number;

  /** `startUpMs` are left alone, and `heldMs` are spread over `lines` lines. */
  constructor(private readonly plan: { startUpMs: number; heldMs: number; lines: number }) {
    // A line and its end are often written apart.
    this.#holdsLeft = 2 * plan.lines;
    this.#holdMs = plan.heldMs / this.#holdsLeft;
  }

  onStart(): void {
    this.#startedAt = Date.now();
  }

  async onCall(): Promise<void> {
    if (this.#holdsLeft-- > 0 && this.#holdMs >= 1) await pause(this.#holdMs);
  }

  async onTick(run: LiveRun): Promise<void> {
    if (Date.now() - this.#startedAt >= this.plan.startUpMs)
      await run.frozen(async () => void (await pause(FROZEN_MS)));
  }
}
