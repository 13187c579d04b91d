import { listed } from "../../base/wording.ts";
import type { FloorReason } from "../../judge/case.ts";
import type { ArtifactDiffers, LostWork, MetricDiffers, Problem, WrongSteps } from "../../judge/problem.ts";
import type { Cause } from "../../sweep/confirm/cause.ts";
import { describePlace, describeSeries } from "./places.ts";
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
      return `${subject} stopped printing steps and saving, and did not exit`;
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
      return `${subject} left ${file} without ${count} of the ${had} rows that it had, from ${first.join(", ")} on. Append to it, or write the old rows back`;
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

const under = (key: string) => (key ? `, under "${key}"` : "");

const SET_A_FLAG = "Have the handler only set a flag, and save after the next update.";
const RENAME = "Write under a temporary name and rename it, or fall back to an older one.";

export function describeCause(cause: Cause): string {
  switch (cause.is) {
    case "unfinished file":
      return `The restart reads ${cause.path} before it is whole. ${RENAME}`;
    case "file outside":
      return `The restart looks for ${cause.path}, which the killed run wrote outside its checkpoint. A new machine would not have it: save it with the rest.`;
    case "unfinished save":
      return `An unfinished checkpoint is taken for a finished one. ${RENAME}`;
    case "two saves":
      return `The restart reads ${cause.fresh} of the new save with ${cause.old} of the one before. Publish all of a checkpoint with one rename.`;
    case "old save gone":
      return `The last good ${cause.path} is overwritten or deleted before the new one is safe. Remove it only afterwards.`;
    case "old save forgotten":
      return `The restart never deletes ${cause.path}, which the killed run wrote. When it resumes, have it list the checkpoints that are there.`;
    case "partly synced":
      return "Files reach S3 one by one, in any order. Check that a checkpoint is complete before loading it, and keep an older one to fall back on.";
    case "second resume":
      return "The first resume is right and the second is not, so a run that has resumed saves something else than one that has not.";
    case "no save on the signal":
      return `Nothing was saved after ${cause.signal}. Handle it, and check that any launcher or shell passes it on. SageMaker's toolkit does not.`;
    case "signal in a save":
      return `The signal is handled well between steps, but not while a save is under way. ${SET_A_FLAG}`;
    case "unlike other saves":
      return `The usual saves restore this, so the signal's is made at another point of the step, or holds less. ${SET_A_FLAG}`;
    case "signal in a step":
      return `The signal's save is made in the middle of a step or an accumulation window. ${SET_A_FLAG}`;
    case "ranks stop apart":
      return "The ranks act on the signal at different steps. Have them agree on the flag, as with an all-reduce, before any of them saves.";
    case "pointer of the handler":
      return "After a resume from the signal's save, later saves are passed over. Have every save update what says which checkpoint is the latest.";
    case "reads nothing":
      return "The restart opens no file of the checkpoint. If the program needs a flag to resume, give --resume.";
    case "position not restored":
      return `The restart reads ${cause.path}, yet begins at the first step. Save the step or epoch with the rest, and begin the loop there.`;
    case "older save read":
      return `The restart reads ${cause.read}, and not the newer ${cause.unread}.`;
    case "begins again":
      return `${describeSeries(cause.series)} repeats the values that the run began with, so what it follows from is not restored.`;
    case "not loaded":
      return `${cause.path} holds it${under(cause.key)}, so it is saved but not loaded.`;
    case "one is saved":
      return `${cause.path} holds one${under(cause.key)}. Load it last, so that nothing resets it or draws from it afterwards. If the restart repeats work from before the save, such as an evaluation or a batch that was fetched ahead, save it as it was before that. If it shuffles a half-done epoch again, give the loader a generator of its own, seeded by the epoch.`;
    case "saved at another moment":
      return `${cause.path} holds it${under(cause.key)} as it was at another update, so it is saved at the wrong moment. Copy all of the state at one moment.`;
    case "never saved":
      return "No file of the checkpoint holds it, so it is never saved. Save it with the rest, and load it.";
    case "full count again":
      return "The restart runs as many steps as a whole run, so the limit is counted again from the restart.";
  }
}
