import { styleText } from "node:util";
import { formatSeconds } from "../base/wording.ts";
import type { Finding, SweepReport } from "../sweep/report.ts";

const COLOURS = { pass: "green", fail: "red", inconclusive: "yellow" } as const;

export function describeFinding({ crashPoint, crashPoints, evidence, likelyCause, replay }: Finding): string {
  const rows = [
    ["killed", crashPoint + (crashPoints > 1 ? `, and at ${crashPoints - 1} more` : "")],
    ["evidence", evidence],
    ["likely", likelyCause],
    ["replay", replay],
  ];
  // File names and a program's output must not drive the terminal.
  return rows
    .flatMap(([title = "", text]) => (text ? `  ${title.padEnd(9)} ${text.replace(/\p{Cc}/gu, " ")}` : []))
    .join("\n");
}

export function sweepText(report: SweepReport, inColour = false): string {
  const paint = (colour: Parameters<typeof styleText>[0], text: string) => (inColour ? styleText(colour, text) : text);
  const findings = report.findings.map(
    (finding) =>
      `${finding.accepted ? `${finding.id} (accepted)` : paint("red", finding.id)}\n${describeFinding(finding)}\n`,
  );
  const verdict = `${paint(COLOURS[report.verdict], report.verdict.toUpperCase())} ${report.summary} (${formatSeconds(report.seconds)})`;
  return [...findings, ...report.notes.map((note) => `Note: ${note}`), verdict].join("\n");
}
