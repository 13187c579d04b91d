import { join } from "node:path";
import { markup } from "../base/markup.ts";
import { writeReport } from "./report-file.ts";
import { sweepPage } from "./sweep-page.ts";
import type { SweepReport } from "./sweep-report.ts";
import { describeFinding } from "./sweep-text.ts";

export interface ReportPaths {
  json?: string;
  junit?: string;
  html?: string;
}

/** Writes the page, and the other formats that were asked for. Returns the page's path. */
export async function writeSweepFiles(
  report: SweepReport,
  { json, junit, html = join(report.evidence, "report.html") }: ReportPaths = {},
): Promise<string> {
  await Promise.all([
    writeReport(html, sweepPage(report)),
    writeReport(junit, sweepJunit(report)),
    writeReport(json, `${JSON.stringify(report, null, 2)}\n`),
  ]);
  return html;
}

/** A case for each finding and one for the sweep, since CodeBuild shows 500 cases at most. */
function sweepJunit({ command, findings, verdict, summary, seconds }: SweepReport): string {
  const cases = findings.map((finding) => {
    const result = finding.accepted
      ? markup`<skipped message="Accepted by the baseline"/>`
      : markup`<failure type="${finding.kind}" message="${finding.evidence}">${describeFinding(finding)}</failure>`;
    return markup`<testcase classname="${command}" name="${finding.id}">${result}</testcase>\n`;
  });
  const skipped = findings.filter(({ accepted }) => accepted).length;
  const doubt = verdict === "inconclusive" && markup`<error type="inconclusive" message="${summary}"/>`;
  return markup`<?xml version="1.0" encoding="UTF-8"?>
<testsuites><testsuite name="spotcheck verify" tests="${findings.length + 1}" failures="${findings.length - skipped}" errors="${doubt ? 1 : 0}" skipped="${skipped}" time="${seconds}">
<testcase classname="${command}" name="the sweep is conclusive" time="${seconds}">${doubt}<system-out>${summary}</system-out></testcase>
${cases}</testsuite></testsuites>
`.text;
}
