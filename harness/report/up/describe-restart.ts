import { listed } from "../../base/wording.ts";
import type { RestartAlone } from "../../judge/alone/alone.ts";
import type { Problem } from "../../judge/problem.ts";
import { fail, inconclusive, pass, type Verdict } from "../../judge/verdict.ts";
import { describePlace, describeSeries, namesOf } from "../words/places.ts";
import { describeProblem, describeValues } from "../words/problems.ts";
import { describeLost } from "../words/state.ts";
import { counted, PRINT_STEPS } from "../words/verdicts.ts";

export type Check = "pick-up" | "saves" | "repeated steps" | "live state";

/** The checks that the restart's history allowed. */
export function checksOf({ pickUp, savedBy, repeated, lacks }: RestartAlone): Check[] {
  const comparedValues = repeated && (repeated.same.length > 0 || repeated.problem?.kind === "diverged");
  const checks: (Check | false | undefined)[] = [
    pickUp && !lacks && "pick-up",
    savedBy && "saves",
    comparedValues && "repeated steps",
    Boolean(repeated?.updates) && "live state",
  ];
  return checks.filter((check) => typeof check === "string");
}

export function describeRestart(restart: RestartAlone): Verdict {
  const { attempt, problem, lacks } = restart;
  const subject = `Attempt ${attempt}`;
  if (problem) return fail(describeFault(problem, restart, subject), problem.kind);
  return lacks ? inconclusive(describeLack(lacks, subject)) : pass(describeSound(restart, subject));
}

function describeSound({ pickUp, killedAfter, repeated }: RestartAlone, subject: string): string {
  const pickedUp = `${subject} picked up at ${describePlace(pickUp)}, after a kill at ${describePlace(killedAfter)}.`;
  const same = [...namesOf(repeated?.same ?? []), ...(repeated?.updates ? ["the live state"] : [])];
  if (same.length > 0)
    return `${pickedUp} It ran ${counted(repeated?.steps ?? 0, "step")} again, and matched on ${listed(same)}.`;
  return `${pickedUp} What it had learned was not compared: that needs a loss on steps that are run twice. Interrupt it a few steps after a save, or use spotcheck verify.`;
}

function describeFault(problem: Problem, { killedAfter, repeated }: RestartAlone, subject: string): string {
  if (problem.kind === "lost-work" && problem.startedOver)
    return `${subject} started over at ${describePlace(problem.pickUp)}, after a kill at ${describePlace(killedAfter)}. Have it save under /opt/ml/checkpoints and load from there, and give the job a CheckpointConfig.`;
  if (problem.kind === "lost-work")
    return `${subject} went back to ${describePlace(problem.pickUp)}, although a save from ${describePlace(problem.floor.at)} or later had reached S3.`;
  if (problem.kind !== "diverged") return `${describeProblem(problem, subject)}.`;
  const lost = repeated?.inspection.state?.lost ?? [];
  const cause = lost.length > 0 ? ` Not restored: ${lost.map(describeLost).join("; ")}.` : "";
  if (problem.subject !== "metric") return `${describeProblem(problem, subject)}.${cause}`;
  const { series, at, wanted, got } = problem;
  return `${subject} ran ${describePlace(at)} again, and its ${describeSeries(series)} was ${describeValues(got)} where it had been ${describeValues(wanted)}.${cause}`;
}

function describeLack(lacks: NonNullable<RestartAlone["lacks"]>, subject: string): string {
  switch (lacks) {
    case "steps before":
      return `No step was seen before ${subject.toLowerCase()}. ${PRINT_STEPS}, and interrupt it later.`;
    case "steps after":
      return `${subject} printed no step, so where it picked up cannot be seen. Interrupt it earlier.`;
    case "a save":
      return `${subject} started over, but the kill may have come before the first save. Interrupt it later.`;
    case "a counter that goes on":
      return `${subject} counts its steps from the beginning, yet its values go on from the kill. Print the step of the whole run.`;
  }
}
