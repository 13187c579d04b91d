import { groupBy } from "../../base/group-by.ts";
import { listed } from "../../base/wording.ts";
import { eventsOf, type History } from "../../history/events.ts";
import { ToolkitLines } from "../../history/reader/toolkit-lines.ts";
import { CONFINEMENT_EXPLAINED } from "../../hosts/process-host.ts";
import { aftermathsOf } from "../../judge/other-hosts.ts";
import { describeFault } from "../../model/faults.ts";
import { MARKERS_EXPLAINED, markerNamedIn } from "../../storage/upload-markers.ts";
import { JobFailedError, type Run } from "./run.ts";

const LAST_LINES = 15;
/** A trace can be this much longer than what is shown of it. */
const LINES_SEARCHED = 100;

export function failureOf(run: Run): JobFailedError {
  const { name, status, description, history } = run;
  const ending = `${name} ended ${status}: ${description.FailureReason ?? description.SecondaryStatus}`;
  return new JobFailedError(`${ending}\n${describeLastAttempt(history)}`, run);
}

/** Which attempt a job ended in, the end of that attempt's output, and where the rest is. */
export function describeLastAttempt(history: History): string {
  const start = eventsOf(history, "attempt-started").at(-1);
  const lines = linesWithoutBanner(history, start?.attempt);
  const shown = lines.slice(-LAST_LINES).map((line) => `  ${line.slice(0, 300)}`);
  const marker = markerNamedIn(lines.slice(-LINES_SEARCHED).join("\n"));
  const wasDenied = start?.isConfined && lines.slice(-LINES_SEARCHED).some((line) => /permission denied/i.test(line));
  const origin = start?.restoredFiles ? "which resumed from a checkpoint" : "which began with no checkpoint";
  return [
    start ? `That was in attempt ${start.attempt}, ${origin}.` : "No attempt had started.",
    ...hostsLeftWaiting(history, start?.attempt),
    ...(shown.length > 0 ? ["Last output:", ...shown] : []),
    ...(marker ? [`Its output names ${marker}. ${MARKERS_EXPLAINED}`] : []),
    ...(wasDenied ? [CONFINEMENT_EXPLAINED] : []),
    ...eventsOf(history, "warning").map((warning) => `Warning: ${warning.message}`),
    `Evidence: ${history.path}`,
  ].join("\n");
}

/** What a host fault did to the others is the reason for many a timeout. */
function hostsLeftWaiting(history: History, attempt?: number): string[] {
  const last = aftermathsOf(history).findLast((each) => each.attempt === attempt);
  if (!last) return [];
  const waiting = last.others.flatMap(({ host, endedAfter }) => (endedAfter === undefined ? host : []));
  const fired = `The fault had fired: ${describeFault({ ...last.fault, host: last.host })}.`;
  return [waiting.length > 0 ? `${fired} After it, ${listed(waiting)} did not end unaided.` : fired];
}

function linesWithoutBanner(history: History, attempt = 1): string[] {
  const output = eventsOf(history, "output").filter((event) => event.attempt >= attempt);
  const banners = [...groupBy(output, ({ attempt, host }) => `${attempt} ${host}`).values()].flatMap((stream) => {
    const toolkit = new ToolkitLines();
    return stream.filter(({ line }) => toolkit.isBanner(line));
  });
  const isBanner = new Set(banners);
  return output.filter((event) => !isBanner.has(event)).map(({ line }) => line);
}
