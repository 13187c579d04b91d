import { listed } from "../base/wording.ts";
import { pointsOf } from "../history/trace.ts";
import type { JobJudgement, Unjudgeable } from "../judge/job/job.ts";
import type { Doubt } from "../judge/judge.ts";
import type { Problem } from "../judge/problem.ts";
import type { Lost } from "../judge/state/lost.ts";
import { fail, inconclusive, pass, type Verdict } from "../judge/verdict.ts";
import { describePlace, describeSeries, namesOf } from "./words/places.ts";
import { describeAllowance, describeProblem, describeValues } from "./words/problems.ts";
import { describeLost, offerToAllow } from "./words/state.ts";
import { counted, describeDoubt, PRINT_STEPS } from "./words/verdicts.ts";

/** The judgement of an interrupted job, in words. */
export function describeJobJudgement(judgement: JobJudgement | Unjudgeable): Verdict {
  if ("because" in judgement) return describeUnjudgeable(judgement);
  const { inspections, expectation, proof, doubt } = judgement;
  const placeOf = (index = 0) => {
    const point = pointsOf(expectation.reference)[index];
    return describePlace(point && { axis: expectation.dialect[0]?.axis ?? "step", position: point.position });
  };
  for (const [index, inspection] of inspections.entries()) {
    const problem = inspection?.problem;
    if (!problem) continue;
    const evidence = describeAttempt(problem, `Attempt ${index + 2}`, placeOf(inspection.pickUp));
    const lost = problem.kind === "diverged" ? (inspection.state?.lost ?? []) : [];
    return fail([evidence, ...describeState(lost)].join(" "), problem.kind);
  }
  if (doubt) return inconclusive(describeJobDoubt(doubt, judgement));
  const pickUp = placeOf(inspections.find((each) => each?.resumed)?.pickUp);
  const steps = proof.steps || proof.updates;
  const agree = steps > 0 ? `${counted(steps, "step")} ${steps === 1 ? "agrees" : "agree"}` : "agrees";
  const compared = [
    ...namesOf(proof.series),
    ...(proof.updates > 0 ? ["the live state"] : []),
    ...(proof.saves.length > 0 ? ["the last saves"] : []),
  ];
  const isNoisy = [...expectation.traits.values()].some(({ series, noise }) => noise && proof.series.includes(series));
  return pass(
    `Picked up at ${pickUp}, and ${agree} on ${listed(compared, 12)}${isNoisy ? ", within the noise seen before the fault" : ""}.`,
  );
}

function describeState(lost: Lost[]): string[] {
  if (lost.length === 0) return [];
  const parts = [...new Set(lost.map(({ part }) => part))];
  const offer = offerToAllow(lost)
    ? [`To accept this and judge the rest, give \`allow: ${JSON.stringify(parts)}\`.`]
    : [];
  return [`Not restored: ${lost.map(describeLost).join("; ")}.`, ...offer];
}

function describeAttempt(problem: Problem, attempt: string, pickUp: string): string {
  if (problem.kind === "lost-work" && problem.startedOver)
    return `${attempt} started over at ${pickUp} instead of resuming.`;
  if (problem.kind === "wrong-steps" && (problem.how === "too-many" || problem.how === "ended"))
    return `The resumed run ended at ${describePlace(problem.at)}, and the steady run at ${describePlace(problem.end)}.`;
  if (problem.kind !== "diverged" || problem.subject !== "metric") return `${describeProblem(problem, attempt)}.`;
  const { series, at, wanted, got, allowed } = problem;
  const what = `${describeSeries(series)} ${got.length > 0 ? "differs" : "is missing"} at ${describePlace(at)} on ${series.host}`;
  const values = `steady ${describeValues(wanted)}, resumed ${describeValues(got)}${describeAllowance(allowed)}`;
  return `${what}: ${values}. ${attempt} picked up at ${pickUp}.`;
}

function describeJobDoubt(doubt: Doubt, { wasRestored }: JobJudgement): string {
  if (doubt.lacks === "a quiet value")
    return `${listed(namesOf(doubt.series))} differs between the two runs before any restart, by too much for a fault to show. Seed the program.`;
  if (doubt.lacks !== "a pick-up") return describeDoubt(doubt);
  return wasRestored
    ? "No attempt went on from a checkpoint with steps left to compare. Place the fault earlier, but after the first save."
    : "No checkpoint had reached S3, so the run started over. Save under /opt/ml/checkpoints, or place the fault after the first save.";
}

function describeUnjudgeable(reason: Unjudgeable): Verdict {
  switch (reason.because) {
    case "steady run incomplete":
      return inconclusive("The steady run did not complete.");
    case "no steps":
      return inconclusive(`The steady run printed no steps. ${PRINT_STEPS}, or give fit a \`metrics\` pattern.`);
    case "unknown metric":
      return inconclusive(`The steady run never printed "${reason.name}". It printed: ${reason.printed.join(", ")}.`);
    case "never restarted":
      return inconclusive(
        "The run was never restarted. Give fit a fault, and pass the steady run as the argument. For a job that went on from a failed one, expect the list of both runs.",
      );
    case "no end":
      return inconclusive("The resumed run's history has no end.");
    case "failed":
      return fail(`The resumed run ended ${reason.status}: ${reason.reason}`, "restart-failed");
  }
}
