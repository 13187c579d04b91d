import { styleText } from "node:util";
import { formatSeconds } from "../base/wording.ts";
import type { Finding, SweepReport } from "./sweep-report.ts";

const COLOURS = { pass: "green", fail: "red", inconclusive: "yellow" } as const;

/** File names and a program's output must not drive the terminal. */
export const asText = (text: string): string => text.replace(/\p{Cc}/gu, " ");

export const titleOf = ({ id, lost }: Finding): string => (lost ? `${id}: ${lost.headline}` : id);

export function describeExtent({ crashPoints, alsoAs }: Finding): string {
  if (crashPoints < 2) return "";
  return `, and at ${crashPoints - 1} more${alsoAs ? ` (some as ${alsoAs.join(" or ")})` : ""}`;
}

export function describeNeeds({ replayNeeds }: Finding): string | undefined {
  return (
    replayNeeds &&
    `${replayNeeds.join(", ")} in its environment, set to the secrets that were masked, those of the command first`
  );
}

export function describeFinding(finding: Finding): string {
  const { crashPoint, evidence, likelyCause, shortReplay, lost } = finding;
  const rows = [
    ["killed", crashPoint + describeExtent(finding)],
    ["state", lost?.details],
    ["evidence", evidence],
    ["effect", lost?.effect],
    ["cause", likelyCause],
    ["allow", lost?.offer],
    ["replay", shortReplay],
    ["needs", describeNeeds(finding)],
  ];
  return rows.flatMap(([title = "", text]) => (text ? `  ${title.padEnd(9)} ${asText(text)}` : [])).join("\n");
}

export function sweepText(report: SweepReport, inColour = false): string {
  const paint = (colour: Parameters<typeof styleText>[0], text: string) => (inColour ? styleText(colour, text) : text);
  const findings = report.findings.map(
    (finding) =>
      `${finding.accepted ? `${asText(titleOf(finding))} (accepted)` : paint("red", asText(titleOf(finding)))}\n${describeFinding(finding)}\n`,
  );
  const verdict = `${paint(COLOURS[report.verdict], report.verdict.toUpperCase())} ${asText(report.summary)} (${formatSeconds(report.seconds)})`;
  return [...findings, ...report.notes.map((note) => `Note: ${asText(note)}`), verdict].join("\n");
}
