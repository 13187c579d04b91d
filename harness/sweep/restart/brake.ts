import { pause } from "../../base/clock.ts";
import { eventsOf } from "../../history/events.ts";
import { pointsOf } from "../../history/trace.ts";
import type { Recorded } from "../record/record.ts";
import type { Watcher } from "../run/watcher.ts";

const RUNNING_MS = 8;
const FROZEN_MS = 25;
const LEAST_HELD_MS = 300;

/**
 * Slows a run, so that whatever it measures with a clock comes out otherwise. It is frozen three quarters of the time, and
 * held before it prints, since the steps of a quick program fit between two freezes.
 */
export function brake({ run, trace, launch }: Recorded): Watcher {
  const points = pointsOf(trace);
  const recordedAt = run.history.events[0]?.at ?? 0;
  const firstAt = points[0]?.at ?? recordedAt;
  // A line and its end are often written apart.
  let holdsLeft = 2 * Math.max(1, eventsOf(run.history, "output").length);
  // It is held for as long as the undisturbed run trained, so that even a coarse clock that moved there moves here.
  const holdMs = Math.max(LEAST_HELD_MS, (points.at(-1)?.at ?? recordedAt) - firstAt) / holdsLeft;
  // Its start is left alone. A warm restart has nothing to import.
  const freezesFrom = Date.now() + (launch.warm ? 0 : (firstAt - recordedAt) / 2);
  return {
    pauses: "output",
    tickMs: RUNNING_MS,
    async onCall() {
      if (holdsLeft-- > 0 && holdMs >= 1) await pause(holdMs);
      return 0;
    },
    async onTick({ frozen }) {
      if (Date.now() >= freezesFrom) await frozen(async () => void (await pause(FROZEN_MS)));
    },
  };
}
