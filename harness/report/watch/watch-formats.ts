import { markup } from "../../base/markup.ts";
import { asText, formatSeconds, listed } from "../../base/wording.ts";
import { page } from "../page.ts";
import { headingOf, termsOf } from "../sweep-page.ts";
import { describeBetween, titleOf } from "../sweep-text.ts";
import { counted } from "../words/verdicts.ts";
import type { ResumeReport, WatchFinding, WatchReport } from "./watch-report.ts";

const duration = (hours: number) => (hours < 1.5 ? formatSeconds(hours * 3600) : `${hours.toFixed(1)} h`);
const timeOf = ({ at }: ResumeReport) => (at ? `${at.slice(0, 16).replace("T", " ")} UTC` : "");
const restartsOf = ({ restarts }: WatchFinding) => listed(restarts.map(String), 12);

function costOf({ stepsLost, hoursLost = 0, hoursDown }: Partial<ResumeReport>): string {
  const lost =
    stepsLost === undefined ? [] : [`${counted(stepsLost, "step")} and ${duration(hoursLost)} of training lost`];
  return [...lost, ...(hoursDown === undefined ? [] : [`${duration(hoursDown)} without training`])].join(", ");
}

const findingText = (finding: WatchFinding) =>
  `${asText(titleOf(finding))}${finding.accepted ? " (accepted)" : ""}\n${describeBetween(["restart", restartsOf(finding)], finding)}`;

/** What a job prints of its own restart: one line, unless something is wrong. */
export function restartText({ findings, resumes: [resume] }: WatchReport, stops: boolean): string {
  const fresh = findings.filter(({ accepted }) => !accepted);
  const ending = stops ? "Stopped, before it trains on this state or saves it." : "The job goes on.";
  if (fresh.length > 0)
    return [...fresh.map((each) => `spotcheck: FAIL ${findingText(each)}`), `spotcheck: ${ending}`].join("\n");
  const mark = resume?.verdict === "nothing to resume" ? "" : `${resume?.verdict.toUpperCase()} `;
  return `spotcheck: ${mark}${asText(resume?.message ?? "")}`;
}

/** Each note once, with the restarts that it is about. */
function notesOf({ notes, resumes }: WatchReport): string[] {
  const about = (note: string) => resumes.flatMap((each) => (each.notes.includes(note) ? String(each.restart) : []));
  const own = [...new Set(resumes.flatMap((each) => each.notes))];
  return [...own.map((note) => `Restart ${listed(about(note))}: ${note}`), ...notes];
}

const closingOf = (report: WatchReport) =>
  report.resumes.length > 0 ? `${report.summary} In all, ${costOf(report)}.` : report.summary;
const messageOf = ({ message, wasStopped }: ResumeReport) => `${message}${wasStopped ? " The job was stopped." : ""}`;

export function watchText(report: WatchReport): string {
  const resumes = report.resumes.map((each) => {
    const heading = [`Restart ${each.restart}`, timeOf(each), costOf(each)].filter(Boolean).join(", ");
    return `${heading}\n  ${each.verdict.toUpperCase()} ${asText(messageOf(each))}`;
  });
  const closing = [
    ...notesOf(report).map((note) => `Note: ${note}`),
    `${report.verdict.toUpperCase()} ${closingOf(report)}`,
  ];
  return [resumes.join("\n"), ...report.findings.map(findingText), closing.map(asText).join("\n")]
    .filter(Boolean)
    .join("\n\n");
}

export function watchPage(report: WatchReport): string {
  const notes = notesOf(report);
  const cards = report.findings.map(
    (each) =>
      markup`<article>${headingOf(each)}<dl><dt>Restart</dt><dd>${restartsOf(each)}</dd>${termsOf(each)}</dl></article>`,
  );
  const rows = report.resumes.map(
    (
      each,
    ) => markup`<dt class="${each.verdict === "nothing to resume" ? "skipped" : each.verdict}">${each.restart}. ${each.verdict}</dt>
<dd>${messageOf(each)}<br><span class="soft">${[timeOf(each), costOf(each)].filter(Boolean).join(", ")}</span></dd>`,
  );
  const restarts = markup`<p class="soft">In all, ${costOf(report)}.</p>${cards}<h2>Restarts</h2><dl class="index">${rows}</dl>`;
  return page(
    report.verdict,
    report.summary,
    markup`${rows.length > 0 && restarts}${notes.length > 0 && markup`<ul>${notes.map((note) => markup`<li>${note}</li>`)}</ul>`}`,
  );
}
