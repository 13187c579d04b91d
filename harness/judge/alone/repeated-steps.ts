import type { Series } from "../../history/reader/curve.ts";
import type { Dialect } from "../../history/reader/dialect.ts";
import type { Trace } from "../../history/trace.ts";
import { pointsOf } from "../../history/trace.ts";
import type { Comparison } from "../case.ts";
import type { Expectation } from "../expectation.ts";
import type { Inspection } from "../inspect.ts";
import { judge } from "../judge.ts";
import { isNamedAsSchedule } from "../names.ts";
import type { Problem } from "../problem.ts";

/** What the steps that two attempts both ran show. */
export interface Repeated {
  steps: number;
  /** The values that depend on what was learned, and that agreed. */
  same: Series[];
  /** At how many updates the live state agreed. */
  updates: number;
  problem?: Problem;
  inspection: Inspection;
  expectation: Expectation;
}

/** One history does not show its noise, so as much is allowed as a GPU has. */
const COMPARISON: Comparison = { ignore: [], tolerance: { absolute: 0, relative: 1e-4 } };

/** Hands a restart to the judge, with the attempt that it was cut from as its reference. */
export function compareRepeated(run: Trace, killed: Trace, dialect: Dialect): Repeated {
  const reached = pointsOf(killed).length - 1;
  const inspect = (restart: Trace) => {
    const restarts = [{ kill: { reached, at: 0, mayBeOver: true }, runs: [restart] }];
    return judge({ dialect, reference: killed, restarts, comparison: COMPARISON });
  };
  const steps = inspect(withUpdates(run, 0)).inspections[0]?.aligned[0]?.size ?? 0;
  // The killed attempt may have died before the update of its last step.
  const { inspections, expectation } = inspect(withUpdates(run, steps - 1));
  const inspection = inspections[0] as Inspection;

  const outcomes = [...inspection.series];
  const same = outcomes.flatMap(([key, outcome]) => {
    const isTelling = outcome.is === "same" && outcome.isTelling && outcome.steps.length > 0;
    return (isTelling && expectation.traits.get(key)?.series) || [];
  });
  // Beside a loss that agrees, a value that differs may be a clock, which only a slowed run could show.
  const differences = outcomes.flatMap(([, outcome]) =>
    outcome.is === "different" && outcome.problem.at && (same.length === 0 || isNamedAsSchedule(outcome.problem.series))
      ? outcome.problem
      : [],
  );
  const ofRanks = inspection.problem?.kind === "ranks-disagree" ? inspection.problem : undefined;
  const problem = ofRanks ?? differences[0] ?? inspection.state?.problem;
  const updates = inspection.state?.live?.matched ?? 0;
  return { steps, same, updates, problem, inspection: { ...inspection, problem }, expectation };
}

function withUpdates(run: Trace, count: number): Trace {
  const updates = new Map([...run.inside.updates].map(([rank, own]) => [rank, own.slice(0, count)]));
  return { ...run, code: 0, inside: { ...run.inside, updates: count > 0 ? updates : new Map() } };
}
