import { isDeepStrictEqual } from "node:util";
import { eventsOf, type History } from "../history/events.ts";
import { describeFault, isStorageFault } from "../model/faults.ts";
import { fail, pass, type Verdict } from "./verdict.ts";

/** Every armed fault must have fired, or the run was not the test that it claims to be. */
export function checkFaultsFired(history: History): Verdict {
  const waiting = eventsOf(history, "run-started").flatMap((event) => event.faults);
  for (const { fault } of eventsOf(history, "fault-fired")) {
    const index = waiting.findIndex((armed) => isDeepStrictEqual(armed, fault));
    if (index >= 0) waiting.splice(index, 1);
  }
  if (waiting.length === 0) return pass("Every fault fired.");
  const neverFired = `Never fired: ${waiting.map(describeFault).join("; ")}.`;
  if (waiting.every(isStorageFault)) return fail(`${neverFired} No request matched; check its operation and key.`);
  const lastStep = eventsOf(history, "step").at(-1)?.step;
  const remedy =
    lastStep === undefined
      ? 'No step was seen. Print lines such as "step=12 loss=0.31".'
      : `The last step seen was ${lastStep}. Choose an earlier moment, or train for longer.`;
  return fail(`${neverFired} ${remedy}`);
}
