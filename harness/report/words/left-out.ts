// What the judge did not compare, or did not count, and why.
import { groupBy } from "../../base/group-by.ts";
import { patternOf } from "../../base/names.ts";
import { listed } from "../../base/wording.ts";
import type { Reason } from "../../judge/evidence/answer.ts";
import type { Judgement, Unknown } from "../../judge/judge.ts";
import { nameOf } from "./places.ts";

/** A reason with no title has a note of its own, or says nothing of the program. */
const TITLES: Record<Reason, string | undefined> = {
  ignored: "Left out, as asked",
  clock: "Left out, because they follow the clock or the process",
  summary: "Left out, because they may sum up only the steps since a restart",
  unsteady: "Left out, because two runs from one state differ",
  bookkeeping: "Not counted, since training is the same and only bookkeeping differs",
  "a mean": "Left out, because they cover only the steps since a restart",
  "a longer log": "Left out, because a restart adds repeated rows to them",
  "no checkpoint": "Left out, because they hold no tensors and no restart trains on from them",
  "another step": "Left out, because the undisturbed run has no save of the same step",
  "another name": "Left out, because a restart gives them other names",
  "another run": "Left out, because the two runs had learned different things before the kill",
  "may be a clock": "Left out, because they differ and may follow the clock",
  "may be noise": "Left out, because they differ and may be noisy",
  "may be a mean": undefined,
  "unlike its saves": undefined,
  unread: undefined,
  allowed: undefined,
  changed: undefined,
  size: undefined,
  "started over": undefined,
};

/** As `--ignore` takes them. Saves of one sort have the same keys, so the first stands for all. */
function subjectsOf(unknown: Unknown[]): string[] {
  const bySubject = groupBy(unknown, ({ series, name, path = "" }) =>
    series ? nameOf(series) : `${name} ${patternOf(path)}`,
  );
  return [...bySubject.values()].flatMap(([first]) => {
    const { series, name, path } = first as Unknown;
    return series ? nameOf(series) : name ? `${name} in ${path}` : (path ?? "the weights");
  });
}

export function describeLeftOut(inspections: Judgement["inspections"]): string[] {
  const unknown = inspections.flatMap((each) =>
    each?.resumed ? each.answers.filter((answer) => answer.is === "unknown") : [],
  );
  return [...groupBy(unknown, ({ reason }) => TITLES[reason])].flatMap(([title, own]) =>
    title ? `${title}: ${listed(subjectsOf(own), 12)}.` : [],
  );
}

const UNREAD = {
  unparsed: "cannot be parsed",
  "too large": "is too large to be read",
  "too many": "is past the limit of what is read",
  "no access": "cannot be read",
};

/** What stops a pass, and the one thing to add. They all have one reason. */
export function describeUnknown(unknown: Unknown[]): string {
  const { reason, because = "no access", detail } = unknown[0] as Unknown;
  const what = listed(subjectsOf(unknown), 4);
  switch (reason) {
    case "may be a mean":
      return `${what} differs on the only line after a resume, which may be a mean over fewer steps. Print a line for each step, or run for longer.`;
    case "may be a clock":
      return `${what} differs after the resume, and was never seen in two runs from one state. If it follows the clock, give its name to ignore. If not, it was lost: spotcheck verify tells the two apart.`;
    case "may be noise":
      return "The restart began with the right state, and its weights then drifted. That may be noise, which was never measured: spotcheck verify restarts twice from one state to do so.";
    case "unlike its saves":
      return `${what} does not hold the weights of the job's last save, as the steady run's does. Seed the program, so that the two models can be compared.`;
    default:
      return `${what} ${UNREAD[because]} (${detail}), so it was not compared. Write less or mend it, or give its path to ignore.`;
  }
}
