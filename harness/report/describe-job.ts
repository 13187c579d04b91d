import { listed } from "../base/wording.ts";
import { eventsOf, type History } from "../history/events.ts";
import { lostBehind } from "../judge/decide.ts";
import type { JobFinding, JobJudgement } from "../judge/job/job.ts";
import type { Judgement } from "../judge/judge.ts";
import { placeOf } from "../judge/problem.ts";
import type { Lost } from "../judge/state/lost.ts";
import { inconclusive, pass, type Verdict } from "../judge/verdict.ts";
import { describeBaseline } from "./words/baseline.ts";
import { describeLeftOut } from "./words/left-out.ts";
import { describePlace, describeSeries, namesOf } from "./words/places.ts";
import { describeAllowance, describeProblem, describeValues } from "./words/problems.ts";
import { describeLost } from "./words/state.ts";
import { counted, describeDoubt, describeNote, PRINT_STEPS } from "./words/verdicts.ts";

/** The finding that decides it, if it fails. */
export const findingOf = ({ findings, acceptances }: JobJudgement): JobFinding | undefined =>
  findings.find((_, index) => !acceptances[index]?.isAccepted);

/** The judgement of an interrupted job, in words. */
export function describeJobJudgement(job: JobJudgement, history: History): Verdict {
  const finding = findingOf(job);
  const { entry } = job.acceptances.find(({ isAccepted }) => !isAccepted) ?? {};
  const ofBaseline = describeBaseline(job.acceptances, job.unused, `list ${JSON.stringify(entry)} under "version": 3`);
  const told = (...sentences: string[]) => [...sentences, ...ofBaseline].join(" ");
  if (finding) {
    const lost = lostBehind(finding);
    const message = told(describeFinding(finding, history), ...describeState(lost));
    return {
      outcome: "fail",
      message,
      kind: finding.problem.kind,
      state: lost.map(({ part, keys }) => ({ part, keys })),
    };
  }
  if (job.doubt) return inconclusive(told(describeJobDoubt(job.doubt, job)));
  const proven = job.judgements.find(({ unproven }) => !unproven);
  const leftOut = describeLeftOut(job.judgements.flatMap(({ inspections }) => inspections));
  const { failure } = eventsOf(history, "probe").find((event) => event.failure) ?? {};
  if (failure) leftOut.push(describeNote({ about: "the probe", failure }));
  return pass(told(proven ? describeAgreement(proven) : "It lacked only what the baseline accepts.", ...leftOut));
}

const placeIn = ({ expectation }: Judgement, index = 0) => describePlace(placeOf(index, expectation));

function describeAgreement(judgement: Judgement): string {
  const { inspections, expectation, proof } = judgement;
  const pickUp = placeIn(judgement, inspections.find((each) => each?.resumed)?.pickUp);
  const steps = proof.steps || proof.updates;
  const which = expectation.reference.wasKilled ? "repeated step" : "step";
  const agree = steps > 0 ? `${counted(steps, which)} ${steps === 1 ? "agrees" : "agree"}` : "agrees";
  const compared = [
    ...namesOf(proof.series),
    ...(proof.updates > 0 ? ["the live state"] : []),
    ...(proof.saves.length > 0 ? ["the last saves"] : []),
    ...proof.artifacts,
  ];
  const isNoisy = [...expectation.traits.values()].some(({ series, noise }) => noise && proof.series.includes(series));
  return `Picked up at ${pickUp}, and ${agree} on ${listed(compared, 12)}${isNoisy ? ", within the noise seen before the fault" : ""}.`;
}

const describeState = (lost: Lost[]): string[] =>
  lost.length > 0 ? [`Not restored: ${lost.map(describeLost).join("; ")}.`] : [];

function describeFinding({ problem, inspection, judgement, attempt: number }: JobFinding, history: History): string {
  const attempt = `Attempt ${number}`;
  const pickUp = placeIn(judgement, inspection.pickUp);
  const isBesideItself = judgement.expectation.reference.wasKilled;
  const [end] = eventsOf(history, "run-ended");
  if (problem.kind === "restart-failed" && !problem.exception && end)
    return `${attempt} ended ${end.status}: ${end.reason?.replaceAll("\n", " ") ?? "no reason was given"}`;
  if (problem.kind === "hang")
    return `${describeProblem(problem, attempt)} until the job was stopped (${end?.reason}).`;
  if (problem.kind === "lost-work" && problem.startedOver)
    return `${attempt} started over at ${pickUp} instead of resuming. Have it load what it saved under /opt/ml/checkpoints.`;
  if (problem.kind === "wrong-steps" && (problem.how === "too-many" || problem.how === "ended"))
    return `The resumed run ended at ${describePlace(problem.at)}, and the steady run at ${describePlace(problem.end)}.`;
  if (problem.kind === "diverged" && problem.subject === "artifact" && isBesideItself)
    return `${problem.path} was there when the job was interrupted, and ${attempt.toLowerCase()} never wrote it again. A restart has a fresh disk, so keep it with the checkpoint.`;
  if (problem.kind !== "diverged" || problem.subject !== "metric") return `${describeProblem(problem, attempt)}.`;
  const { series, at, wanted, got, allowed } = problem;
  const what = `${describeSeries(series)} ${got.length > 0 ? "differs" : "is missing"} at ${describePlace(at)} on ${series.host}`;
  const values = `${isBesideItself ? "before the kill" : "steady"} ${describeValues(wanted)}, resumed ${describeValues(got)}`;
  return `${what}: ${values}${describeAllowance(allowed)}. ${attempt} picked up at ${pickUp}.`;
}

function describeJobDoubt(
  doubt: NonNullable<JobJudgement["doubt"]>,
  { wasRestored, judgements }: JobJudgement,
): string {
  const isBesideItself = judgements.some(({ expectation }) => expectation.reference.wasKilled);
  switch (doubt.lacks) {
    case "a steady run":
      return "The steady run did not complete.";
    case "steps":
      return `No step was seen ${judgements[0]?.expectation.reference.wasKilled ? "before the kill" : "in the steady run"}. ${PRINT_STEPS}, or give a \`metrics\` pattern.`;
    case "that metric":
      return `The steady run never printed "${doubt.name}". It printed: ${doubt.printed.join(", ")}.`;
    case "that artifact":
      return `${doubt.glob} matched no file that the steady run left in /opt/ml/model, /opt/ml/output/data or /opt/ml/checkpoints.`;
    case "a restart":
      return "The run was never restarted. Give fit a fault, and pass the steady run as the argument. For a job that went on from a failed one, expect the list of both runs.";
    case "an end":
      return "The resumed run has no end: it was stopped, or a fault ended it. Let it complete.";
    case "a second step":
    case "a pick-up":
      return wasRestored
        ? "No attempt was seen to go on from a checkpoint with steps left to compare. Place the fault earlier, but after the first save, and print the step of the whole run."
        : "No checkpoint had reached S3, so the run started over. Save under /opt/ml/checkpoints, give the job a CheckpointConfig, and place the fault after the first save.";
    case "a quiet value":
    case "a learned value":
      return isBesideItself
        ? "Nothing that depends on what was learned was compared: that takes the live state of PyTorch or JAX, or a loss on steps that are run twice. Place the fault a few steps after a save."
        : describeDoubt(doubt);
    default:
      return describeDoubt(doubt);
  }
}
