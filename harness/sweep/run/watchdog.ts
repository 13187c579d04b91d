import type { Dialect } from "../../history/reader/dialect.ts";
import { LiveCurves } from "./live-curves.ts";
import type { LiveRun, Watcher } from "./watcher.ts";

const LEAST_PATIENCE_SECONDS = 10;
/** A heartbeat file keeps changing in a program that hangs, so saves alone excuse only this many waits. */
const WAITS_WITHOUT_A_STEP = 3;

/** Ends a restart that has stopped making progress, or will not stop making steps. */
export class Watchdog implements Watcher {
  readonly #curves: LiveCurves;
  readonly #patienceMs: number;
  readonly #shortPatienceMs: number;
  #steps = "";
  #stamp = "";
  #steppedAt = Date.now();
  #savedAt = Date.now();
  #hasEndedIt = false;

  constructor(
    private readonly dialect: Dialect,
    pattern: string | undefined,
    referenceSeconds: number,
    /** Another restart has hung already, and the finding will be confirmed with the whole wait. */
    private readonly hasHungBefore: () => boolean = () => false,
  ) {
    this.#curves = new LiveCurves(dialect, pattern);
    this.#patienceMs = Math.max(10 * referenceSeconds, LEAST_PATIENCE_SECONDS) * 1000;
    this.#shortPatienceMs = Math.max(3 * referenceSeconds, 1) * 1000;
  }

  onStart({ log }: LiveRun): void {
    this.#curves.follow(log);
    this.#steppedAt = Date.now();
    this.#savedAt = Date.now();
  }

  async onTick(run: LiveRun): Promise<void> {
    const because = this.#hasEndedIt ? undefined : this.#trouble(run);
    if (!because) return;
    this.#hasEndedIt = true;
    run.log.record({ type: "cut-off", attempt: 1, because });
    await run.kill();
  }

  #trouble({ slot }: LiveRun): "hang" | "runaway" | undefined {
    const now = Date.now();
    const counts = this.#curves.counts();
    if (this.dialect.some(({ steps }, source) => (counts[source] ?? 0) > 3 * steps + 10)) return "runaway";
    const stamp = slot.stamp();
    if (String(counts) !== this.#steps) this.#steppedAt = now;
    if (stamp !== this.#stamp) this.#savedAt = now;
    this.#steps = String(counts);
    this.#stamp = stamp;
    const patienceMs = this.hasHungBefore() ? this.#shortPatienceMs : this.#patienceMs;
    const isStill = now - Math.max(this.#steppedAt, this.#savedAt) > patienceMs;
    return isStill || now - this.#steppedAt > WAITS_WITHOUT_A_STEP * patienceMs ? "hang" : undefined;
  }
}

/** Ends a run whose steps are not known yet, once it has neither printed nor saved for this long. */
export class Deadline implements Watcher {
  readonly tickMs = 1000;
  #seen = "";
  #changedAt = Date.now();

  constructor(private readonly seconds: number) {}

  async onTick(run: LiveRun): Promise<void> {
    const seen = `${run.log.catchUp()} ${run.slot.stamp()}`;
    if (seen !== this.#seen) this.#changedAt = Date.now();
    this.#seen = seen;
    if (Date.now() - this.#changedAt > this.seconds * 1000) await run.kill();
  }
}
