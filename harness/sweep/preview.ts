import type { Dialect } from "../history/reader/dialect.ts";
import type { Trace } from "../history/trace.ts";
import { expectationOf } from "../judge/expectation.ts";
import type { Trait } from "../judge/series/traits.ts";
import type { VerifyOptions } from "../model/verify-options.ts";
import { faultsOf } from "./faults/faults.ts";
import { changedPaths, sizeOf } from "./media/state.ts";
import { comparisonOf, readOptions } from "./options.ts";
import { type Killed, killedAt, type Observer } from "./outcome.ts";
import { distinct } from "./plan/order.ts";
import { planOf } from "./plan/plan.ts";
import { namesWrittenBy } from "./record/outside.ts";
import { recordCold } from "./record/record.ts";
import { deadlineOf } from "./time-limit.ts";
import { withRig } from "./with-rig.ts";

/** What one run shows of a program. */
export interface Preview {
  dialect: Dialect;
  trace: Trace;
  traits: Map<string, Trait>;
  saves: { after: Killed["after"]; files: { path: string; size: number }[] }[];
  /** The files that it wrote outside its checkpoint. */
  written: string[];
  crashPoints: number;
  secrets: string[];
}

export async function preview(given: VerifyOptions, observer: Observer): Promise<Preview> {
  const options = readOptions(given);
  const { faults } = faultsOf(options);
  const recorded = await withRig(options, { deadline: deadlineOf(options) }, observer, async (rig) => ({
    ...(await recordCold(rig)),
    rig,
  }));
  const { dialect, trace, life, steps } = recorded;
  const references = { dialect, reference: trace, comparison: comparisonOf(options) };
  const points = planOf({ steps, first: life, read: new Set() }, faults);
  const settled = points.filter(({ circumstance }) => circumstance === "any kill");
  const saves = settled.slice(1).flatMap((point, index) => {
    const files = changedPaths(settled[index]?.state ?? point.state, point.state)
      .filter((path) => point.state.get(path)?.type === "file")
      .map((path) => ({ path, size: sizeOf(point.state.get(path)) }));
    return point.kill.save?.files.length ? [{ after: killedAt(point, references).after, files }] : [];
  });
  const { traits } = expectationOf({ ...references, restarts: [] });
  const written = namesWrittenBy(recorded.run, recorded.rig.places);
  return {
    dialect,
    trace,
    traits,
    saves,
    written,
    secrets: recorded.rig.secrets,
    crashPoints: distinct(points).length,
  };
}
