import { processorSecondsOf } from "../../hosts/process-table.ts";
import type { LiveRun, Watcher } from "../run/watcher.ts";

const PATIENCE_SECONDS = 20;
/** Of one core. A program that trains uses far more. */
const IDLE_SHARE = 0.1;
/** So many refusals in that time are a loop that retries without a pause. */
const FLOOD = 1000;

const signsOfLife = ({ refusals, processes, log, slot }: LiveRun) => ({
  at: Date.now(),
  refusals: refusals(),
  processorSeconds: processorSecondsOf(processes()),
  printed: log.catchUp(),
  stamp: slot.stamp(),
});

/** Ends an undisturbed run that only waits for a host which it will never reach. Nothing else bounds that run. */
export class NetworkWait implements Watcher {
  readonly tickMs = 1000;
  readonly #moments: ReturnType<typeof signsOfLife>[] = [];

  async onTick(run: LiveRun): Promise<void> {
    if (run.refusals() === 0) return;
    const now = signsOfLife(run);
    this.#moments.push(now);
    const then = this.#moments.findLast(({ at }) => now.at - at >= PATIENCE_SECONDS * 1000);
    if (!then) return;
    this.#moments.splice(0, this.#moments.indexOf(then));
    const isIdle = Math.abs(now.processorSeconds - then.processorSeconds) < IDLE_SHARE * PATIENCE_SECONDS;
    const retries = now.refusals - then.refusals;
    const waits = retries >= FLOOD || (isIdle && (retries > 0 || now.printed === then.printed));
    if (!waits || now.stamp !== then.stamp) return;
    run.log.record({ type: "cut-off", attempt: 1, because: "hang" });
    await run.kill();
  }
}
