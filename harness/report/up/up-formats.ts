import { markup } from "../../base/markup.ts";
import { figure, page } from "../page.ts";
import { asText } from "../sweep-text.ts";
import { nameOfRule } from "../words/scenario.ts";
import { counted } from "../words/verdicts.ts";
import type { JobReport, UpReport } from "./up-report.ts";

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
<p class="soft">${job.history}</p></article>`,
  );
  return page(verdict, summary, markup`${rules}${articles}`);
}

export function upJunit({ jobs, unfiredRules }: UpReport): string {
  const jobCases = jobs.map((job) => {
    const results = {
      pass: undefined,
      fail: markup`<failure type="${job.kind}" message="${job.message}">${job.timeline}</failure>`,
      inconclusive: markup`<error type="inconclusive" message="${job.message}"/>`,
      "not restarted": markup`<skipped message="It was not restarted, so there is no resume to judge."/>`,
    };
    return markup`<testcase classname="jobs" name="${job.name}">${results[job.verdict]}<system-out>${detailsOf(job).join("\n")}</system-out></testcase>\n`;
  });
  const ruleCases = unfiredRules.map(
    (rule) =>
      markup`<testcase classname="scenario" name="${nameOfRule(rule)}"><failure type="never-fired" message="${rule.message}"/></testcase>\n`,
  );
  const count = (wanted: JobReport["verdict"]) => jobs.filter(({ verdict }) => verdict === wanted).length;
  return markup`<?xml version="1.0" encoding="UTF-8"?>
<testsuites><testsuite name="spotcheck up" tests="${jobs.length + unfiredRules.length}" failures="${count("fail") + unfiredRules.length}" errors="${count("inconclusive")}" skipped="${count("not restarted")}">
${jobCases}${ruleCases}</testsuite></testsuites>
`.text;
}
