import { join } from "node:path";
import { type JunitCase, junitReport } from "./junit.ts";
import type { Entry, Overview } from "./overview.ts";
import { writeReport } from "./report-file.ts";
import { sweepPage } from "./sweep-page.ts";
import type { SweepReport } from "./sweep-report.ts";
import { describeFinding, titleOf } from "./sweep-text.ts";

const ACCEPTED = "Accepted by the baseline";

export interface ReportPaths {
  json?: string;
  junit?: string;
  html?: string;
}

const pageOf = ({ evidence }: SweepReport): string => join(evidence, "report.html");

/** Writes the page among the sweep's evidence, and returns its path. */
export async function writeSweepPage(report: SweepReport): Promise<string> {
  await writeReport(pageOf(report), sweepPage(report));
  return pageOf(report);
}

/** Writes the formats that were asked for. */
export async function writeSweepFiles(report: SweepReport, { json, junit, html }: ReportPaths): Promise<void> {
  await Promise.all([
    html && writeReport(html, sweepPage(report)),
    junit && writeReport(junit, sweepJunit(report)),
    writeReport(json, `${JSON.stringify(report, null, 2)}\n`),
  ]);
}

export function sweepOverview(report: SweepReport): Overview {
  const { verdict, summary, command, findings, notes } = report;
  const entries = findings.map(
    (finding): Entry =>
      finding.accepted
        ? { name: titleOf(finding), outcome: "skipped", remark: ACCEPTED }
        : { name: titleOf(finding), outcome: "fail", details: describeFinding(finding) },
  );
  const page = pageOf(report);
  return { command: "verify", outcome: verdict, headline: summary, subject: command, entries, notes, page };
}

/** A case for each finding and one for the sweep, since CodeBuild shows 500 cases at most. */
function sweepJunit(report: SweepReport): string {
  const { command: group, findings, verdict, summary, seconds } = report;
  const page = pageOf(report);
  const whole: JunitCase = {
    group,
    name: "the sweep is conclusive",
    seconds,
    result: verdict === "inconclusive" ? { is: "error", type: "inconclusive", message: summary } : undefined,
    output: summary,
    page,
  };
  const found = findings.map(
    (finding): JunitCase => ({
      group,
      name: finding.id,
      result: finding.accepted
        ? { is: "skipped", message: ACCEPTED }
        : { is: "failure", type: finding.kind, message: finding.evidence, details: describeFinding(finding) },
      page,
    }),
  );
  return junitReport("verify", [whole, ...found], seconds);
}
