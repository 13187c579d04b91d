import { markup } from "../../base/markup.ts";
import { asText } from "../../base/wording.ts";
import { type JunitCase, junitReport } from "../junit.ts";
import type { Entry, Overview } from "../overview.ts";
import { figure, page } from "../page.ts";
import { fromHere } from "../paths.ts";
import { nameOfRule } from "../words/scenario.ts";
import { counted } from "../words/verdicts.ts";
import type { JobReport, UpReport } from "./up-report.ts";

const NOT_RESTARTED = "It was not restarted, so there is no resume to judge.";

function headingOf({ name, region, status, attempts, continues }: JobReport): string {
  const earlier = continues.length > 0 ? `, going on from ${continues.join(", ")}` : "";
  return `${name} (${region}, ${status}, ${counted(attempts, "attempt")}${earlier})`;
}

function detailsOf({ kind, message, checks, warnings }: JobReport): string[] {
  return [
    kind ? `${kind}: ${message}` : message,
    checks.length > 0 ? `Checked: ${checks.join(", ")}.` : "",
    ...warnings.map((warning) => `Warning: ${warning}`),
  ].filter(Boolean);
}

export function upText({ verdict, summary, jobs, unfiredRules }: UpReport): string {
  const sections = jobs.map((job) => {
    const timeline = job.attempts > 1 ? job.timeline.split("\n") : [];
    const details = detailsOf(job).map((line) => `  ${line}`);
    return [`${job.verdict.toUpperCase()} ${headingOf(job)}`, ...details, ...timeline];
  });
  const closing = [...unfiredRules.map(({ message }) => message), `${verdict.toUpperCase()} ${summary}`];
  return [...sections, closing].map((lines) => lines.map(asText).join("\n")).join("\n\n");
}

export function upPage({ verdict, summary, jobs, unfiredRules }: UpReport): string {
  const rules = unfiredRules.map(({ message }) => markup`<article class="fail">${message}</article>`);
  const articles = jobs.map(
    (job) => markup`<article><h3><span class="${job.verdict}">${job.verdict.toUpperCase()}</span> ${headingOf(job)}</h3>
${detailsOf(job).map((line) => markup`<p>${line}</p>`)}<pre>${job.timeline}</pre>${figure(job.chart, "before the kill")}
<p class="soft">${fromHere(job.history)}</p></article>`,
  );
  return page(verdict, summary, markup`${rules}${articles}`);
}

export function upJunit({ jobs, unfiredRules }: UpReport, page?: string): string {
  const jobCases = jobs.map((job): JunitCase => {
    const results = {
      pass: undefined,
      fail: { is: "failure", type: job.kind, message: job.message, details: job.timeline },
      inconclusive: { is: "error", type: "inconclusive", message: job.message },
      "not restarted": { is: "skipped", message: NOT_RESTARTED },
    } as const;
    return { group: "jobs", name: job.name, result: results[job.verdict], output: detailsOf(job).join("\n"), page };
  });
  const ruleCases = unfiredRules.map(
    (rule): JunitCase => ({
      group: "scenario",
      name: nameOfRule(rule),
      result: { is: "failure", type: "never-fired", message: rule.message },
      page,
    }),
  );
  return junitReport("up", [...jobCases, ...ruleCases]);
}

/** `exitCode` is the launcher's. */
export function upOverview(
  { verdict, summary, jobs, unfiredRules }: UpReport,
  exitCode: number,
  page?: string,
): Overview {
  const jobEntries = jobs.map((job): Entry => {
    const [name, told] = [headingOf(job), detailsOf(job)];
    if (job.verdict === "not restarted")
      return { name, outcome: "skipped", remark: [NOT_RESTARTED, ...told].join(" ") };
    return { name, outcome: job.verdict, remark: told.join(" "), details: job.verdict === "pass" ? "" : job.timeline };
  });
  const ruleEntries = unfiredRules.map(
    (rule): Entry => ({ name: nameOfRule(rule), outcome: "fail", remark: rule.message }),
  );
  // A green mark must mean that a resume was seen, and that the launcher got to its end.
  const earned = jobs.some((job) => job.verdict === "pass") ? "pass" : "skipped";
  return {
    command: "up",
    outcome: verdict !== "fail" && exitCode !== 0 ? "error" : verdict === "pass" ? earned : verdict,
    headline: exitCode === 0 ? summary : `${summary} The command exited with code ${exitCode}.`,
    entries: [...jobEntries, ...ruleEntries],
    page,
  };
}
