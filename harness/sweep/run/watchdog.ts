import type { Dialect } from "../../history/reader/dialect.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import { followSteps } from "./live-curves.ts";
import type { Watcher } from "./watcher.ts";

const LEAST_WAIT_SECONDS = 10;
/** A heartbeat file keeps changing in a program that hangs, so saves alone excuse only this many waits. */
const WAITS_WITHOUT_A_STEP = 3;

/**
 * Ends a restart that has stopped making progress, or will not stop making steps. `hasHungBefore` says that another has
 * hung already, and that the finding will be confirmed with the whole wait.
 */
export function watchdog(dialect: Dialect, options: SweepOptions, runSeconds: number, hasHungBefore = () => false) {
  const { metrics, ranks = 1, resumeRanks = ranks } = options;
  // With fewer ranks, an epoch may take that many times more steps.
  const mostSteps = dialect.map(({ steps }) => 3 * steps * Math.ceil(ranks / resumeRanks) + 10);
  const [sinceStep, sinceSave] = [stillness(), stillness()];
  let countSteps = (): number[] => [];
  let hasEndedIt = false;
  return {
    onStart({ log }) {
      countSteps = followSteps(log, dialect, metrics);
    },
    async onTick({ slot, log, kill }) {
      const counts = countSteps();
      const isRunaway = mostSteps.some((most, source) => (counts[source] ?? 0) > most);
      const patience = hasHungBefore() ? Math.max(3 * runSeconds, 1) : Math.max(10 * runSeconds, LEAST_WAIT_SECONDS);
      const noStep = sinceStep(String(counts));
      // A checkpoint of many files takes long to list, and says nothing more while steps keep coming.
      const listsFrom = patience / 10;
      const noSave = listsFrom + sinceSave(noStep > listsFrom ? slot.stamp() : String(counts));
      const hangs = Math.min(noStep, noSave) > patience || noStep > WAITS_WITHOUT_A_STEP * patience;
      if (hasEndedIt || !(isRunaway || hangs)) return;
      hasEndedIt = true;
      log.record({ type: "cut-off", attempt: 1, because: isRunaway ? "runaway" : "hang" });
      await kill();
    },
  } satisfies Watcher;
}

/** Ends a run whose steps are not known yet, once it has neither printed nor saved for this long. */
export function deadline(seconds: () => number): Watcher {
  const since = stillness();
  return {
    tickMs: 1000,
    async onTick({ log, slot, kill }) {
      if (since(`${log.catchUp()} ${slot.stamp()}`) > seconds()) await kill();
    },
  };
}

/** Returns the function that says for how many seconds it has been shown the same. */
function stillness(): (shown: string) => number {
  let last: { shown: string; since: number } | undefined;
  return (shown) => {
    if (last?.shown !== shown) last = { shown, since: Date.now() };
    return (Date.now() - last.since) / 1000;
  };
}
