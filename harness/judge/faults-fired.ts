import { isDeepStrictEqual } from "node:util";
import { eventsOf, type History } from "../history/events.ts";
import { countsUpdates } from "../history/reader/job-progress.ts";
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
  const asksForEpochs = waiting.some((fault) => "afterEpoch" in fault && fault.afterEpoch !== undefined);
  const seen = asksForEpochs ? lastEpochOf(history) : lastStepOf(history);
  if (seen) return fail(`${neverFired} ${seen} Choose an earlier moment, or train for longer.`);
  const [what, example] = asksForEpochs ? ["epoch", "epoch=2"] : ["step", "step=12"];
  return fail(`${neverFired} No ${what} was seen. Print lines such as "${example} loss=0.31".`);
}

function lastEpochOf(history: History): string | undefined {
  const epochs = eventsOf(history, "step").map(({ step, unit, metrics }) => (unit === "epoch" ? step : metrics.epoch));
  const last = epochs.findLast((epoch) => epoch !== undefined);
  return last === undefined ? undefined : `The last epoch seen was ${last}, and nothing was seen after its end.`;
}

function lastStepOf(history: History): string | undefined {
  const printed = eventsOf(history, "step").at(-1);
  const update = eventsOf(history, "update").at(-1);
  const isOwnCount = printed && countsUpdates(printed.unit) && printed.step >= (update?.step ?? 0);
  if (update && !isOwnCount && printed?.step !== update.step - 1)
    return `afterStep counts optimizer steps here, and the last attempt made ${update.step}.`;
  return printed && `The last ${printed.unit ?? "step"} seen was ${printed.step}.`;
}
