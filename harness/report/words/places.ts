import { basename } from "node:path";
import { formatBytes, listed } from "../../base/wording.ts";
import { epochOf, stepOf } from "../../history/reader/axis.ts";
import type { Series } from "../../history/reader/curve.ts";
import { BARS, LINES } from "../../history/reader/reading.ts";
import type { Place } from "../../judge/problem.ts";
import type { Killed } from "../../sweep/outcome.ts";
import type { Moment } from "../../sweep/plan/crash-point.ts";

export function describePlace(place: Place | undefined): string {
  if (!place) return "the end";
  const { axis, position } = place;
  return axis === "epoch and step" ? `epoch ${epochOf(position)}, step ${stepOf(position)}` : `${axis} ${position}`;
}

/** A series as `--ignore` takes it. A metric file's label is the name itself. */
export function nameOf({ name, label, source }: Series): string {
  const isPrinted = source === LINES || source === BARS;
  // A logger's own words stand before every line, and tell none apart.
  const isTelling = isPrinted && label && !/\b(INFO|DEBUG|WARNING)\b/.test(label);
  return isTelling ? `${label} ${name}` : name;
}

export const namesOf = (series: Series[]): string[] => [...new Set(series.map(nameOf))];

export function describeSeries(series: Series): string {
  const { rank, source } = series;
  const file = source === LINES || source === BARS ? "" : ` in ${source}`;
  return `${nameOf(series)}${rank === undefined ? "" : ` on rank ${rank}`}${file}`;
}

/** A process, by its program and the script or module that it runs. */
export const describeCommand = (words: string[]): string =>
  words
    .filter((word) => !word.startsWith("-"))
    .slice(0, 2)
    .map((word) => basename(word))
    .join(" ");

export function describeKilled({ moment, after, resumed }: Killed): string {
  const when = after ? ` (after ${describePlace(after)})` : "";
  const resumedAt = resumed?.after ? ` after ${describePlace(resumed.after)}` : "";
  return describeMoment(moment) + when + (resumed ? `, in a run that had resumed${resumedAt}` : "");
}

const OBJECT_VERBS = {
  putting: "the put of",
  copying: "the copy to",
  deleting: "the delete of",
  tagging: "the tagging of",
  completing: "the completed multipart upload of",
};

function describeMoment(moment: Moment): string {
  switch (moment.is) {
    case "the start":
      return "before the first save";
    case "after":
      if (moment.did !== "renaming" && moment.verb) return `after ${OBJECT_VERBS[moment.verb]} ${moment.path}`;
      return `after ${moment.did} ${moment.did === "renaming" ? `${moment.from} to ` : ""}${moment.path}`;
    case "while writing":
      return `while writing ${moment.path}, ${formatBytes(moment.bytes)} of ${formatBytes(moment.whole)}`;
    case "synced":
      return `with ${moment.which === "deletions" ? "only the deletion of" : moment.which} ${listed(moment.paths, 2)} synced`;
    case "disk full":
      return `after the disk filled while ${moment.did} ${moment.path}`;
    case "damaged":
      return `after a save, with ${moment.path} then ${moment.how}`;
    case "rank killed": {
      const sequel = moment.sequel === "started anew" ? ", and the launcher started all anew" : "";
      return `when rank ${moment.rank} alone died ${moment.at ? `before its change to ${moment.at}` : "in a step"}${sequel}`;
    }
    case "signalled": {
      const signal = `${moment.signal}${moment.during ? ` during ${moment.during}` : ""}`;
      const reason = moment.by ? `, sent ${moment.by === "its warning" ? "as" : "at"} ${moment.by}` : "";
      if (moment.killed) return `${describeMoment(moment.killed)}, following ${signal}`;
      if (reason) return `after ${signal}${reason}`;
      return `after ${signal}${moment.isWithheld ? ", which the toolkit withholds," : ""} and its grace period`;
    }
  }
}
