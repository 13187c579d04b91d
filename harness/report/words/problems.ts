import { listed } from "../../base/wording.ts";
import type { FloorReason } from "../../judge/case.ts";
import type { ArtifactDiffers, LostWork, MetricDiffers, Problem, WrongSteps } from "../../judge/problem.ts";
import { describeCommand, describePlace, describeSeries } from "./places.ts";
import { describeKeptFiles, describeSave, describeWeights } from "./state.ts";

/** `subject` is what was restarted, such as "Attempt 2". */
export function describeProblem(problem: Problem, subject = "The restart"): string {
  switch (problem.kind) {
    case "restart-failed": {
      const { code, exception, lastLine } = problem;
      const ending = code < 0 ? `was killed by signal ${-code}` : `exited with code ${code}`;
      const error = exception ?? lastLine;
      return `${subject} ${ending}${error ? `: ${error.slice(0, 300)}` : ""}`;
    }
    case "hang":
      if (problem.afterDeathOf !== undefined)
        return `With rank ${problem.afterDeathOf} dead, the job neither made a step nor ended`;
      return `${subject} stopped printing steps and saving, and did not exit`;
    case "missed-warning": {
      const endings = {
        "never came": `${problem.signal} never reached it`,
        "job ended": `after ${problem.signal} the job did not wait for that`,
        "no handler": `${problem.signal} killed it`,
      };
      return `${describeCommand(problem.program.command)} saves when it is signalled itself, but ${endings[problem.missed]}`;
    }
    case "ranks-disagree": {
      const each = problem.pickUps.map(({ rank, host, at }) => {
        const who = [host, rank !== undefined && `rank ${rank}`].filter(Boolean).join(" ") || "one";
        return `${who} at ${describePlace(at)}`;
      });
      return `The ranks picked up at different steps: ${each.join(", ")}`;
    }
    case "wrong-steps":
      return `${subject} ${describeSteps(problem)}${problem.end ? `; the undisturbed run ends at ${describePlace(problem.end)}` : ""}`;
    case "lost-work":
      return describeLostWork(problem, subject);
    case "diverged":
      return describeDifference(problem);
    case "lost-log": {
      const { file, count, had, counters } = problem;
      const first = Object.entries(counters).map(([name, value]) => `${name} ${value}`);
      return `${subject} left ${file} without ${count} of the ${had} rows that it had, from ${first.join(", ")} on`;
    }
  }
}

function describeDifference(problem: Problem & { kind: "diverged" }): string {
  switch (problem.subject) {
    case "metric":
      return describeMetric(problem);
    case "artifact":
      return describeArtifact(problem);
    case "weights":
      return describeWeights(problem);
    case "save":
      return describeSave(problem);
    case "kept":
      return describeKeptFiles(problem);
    case "state":
      return "Just before its first update, the restart does not hold what the killed run held at that moment";
    case "settings":
      return `The changed command sets ${listed(problem.keys, 4)}, and the restart goes on with the old ${problem.keys.length > 1 ? "values" : "value"}`;
    case "samples":
      return `Of the first ${problem.among} samples, ${problem.count} were skipped, and as many others were had in their place`;
  }
}

function describeSteps({ how, at, extra }: WrongSteps): string {
  const descriptions = {
    runaway: "ran on and on, and was stopped",
    "too-many": `ran ${extra} too many`,
    none: "exited without running a step",
    ended: `ended at ${describePlace(at)}`,
    skipped: `skipped ${describePlace(at)}`,
  };
  return descriptions[how];
}

const FLOORS: Record<FloorReason, string> = {
  signal: "the signal should have caused a save at",
  "earlier-restart": "a restart from an earlier moment picked up at",
  "finished-save": "a save was finished after",
  "unused-save": "it had saved by",
  "stored-finding": "its checkpoints had reached",
};

function describeLostWork({ pickUp, startedOver, floor }: LostWork, subject: string): string {
  const did = `${startedOver ? "started over at" : "went back to"} ${describePlace(pickUp)}`;
  return `${subject} ${did}, though ${FLOORS[floor.by]} ${describePlace(floor.at)}`;
}

export const describeValues = (values: number[]): string => values.slice(0, 8).join(" and ") || "nothing";

export const describeAllowance = (allowed: number): string =>
  allowed > 0 ? ` (${Number(allowed.toPrecision(2))} was allowed)` : "";

function describeMetric({ series, at, wanted, got, allowed }: MetricDiffers): string {
  const what = `${describeSeries(series)} ${got.length > 0 ? "differs" : "is missing"} at ${describePlace(at)}`;
  return `${what}: ${describeValues(wanted)} undisturbed, ${describeValues(got)} after the restart${describeAllowance(allowed)}`;
}

function describeArtifact({ path, how, keys = [] }: ArtifactDiffers): string {
  const descriptions = {
    differs: `differs from the undisturbed run's${keys.length > 0 ? ` in ${listed(keys, 4)}` : ""}`,
    missing: "is missing",
    stale: "is stale: the restart did not write it",
  };
  return `${path} ${descriptions[how]}`;
}
