import { styleText } from "node:util";
import { asText, formatSeconds } from "../base/wording.ts";
import type { SourceLine } from "../model/findings.ts";
import type { Finding, SeenFinding, SweepReport } from "./sweep-report.ts";

const COLOURS = { pass: "green", fail: "red", inconclusive: "yellow" } as const;

export const titleOf = ({ id, lost }: SeenFinding): string => (lost ? `${id}: ${lost.headline}` : id);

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

const MOST_SOURCES = 4;

export const placeOf = ({ file, line, inLibrary }: SourceLine): string => `${inLibrary ?? file}:${line}`;

/** Of the library's lines, the first is enough here. The page has them all. */
function describeSources({ source }: SeenFinding): string[] {
  const own = source.filter(({ inLibrary }) => !inLibrary).slice(0, MOST_SOURCES);
  const shown = [...own, ...source.filter(({ inLibrary }) => inLibrary).slice(0, 1)];
  const width = Math.max(...own.map((each) => placeOf(each).length));
  return shown.map((each) => {
    const code = each.excerpt?.lines[each.line - each.excerpt.first]?.trim() ?? "";
    return `${placeOf(each).padEnd(width)}   ${code}`.trimEnd();
  });
}

type Row = [title: string, text: string[] | string | undefined];

export const describeFinding = (finding: Finding): string =>
  describeBetween(
    ["killed", finding.crashPoint + describeExtent(finding)],
    finding,
    ["replay", finding.shortReplay],
    ["needs", describeNeeds(finding)],
  );

/** A finding's own rows, between those that say where it was seen and how to see it again. */
export function describeBetween(where: Row, finding: SeenFinding, ...last: Row[]): string {
  const { evidence, likelyCause, lost, fix } = finding;
  const rows: Row[] = [
    where,
    ["state", lost?.details.split("\n")],
    ["evidence", evidence],
    ["effect", lost?.effect],
    ["cause", likelyCause?.split("\n")],
    ["source", describeSources(finding)],
    ["fix", fix?.split("\n")],
    ["allow", lost?.offer],
    ...last,
  ];
  const lineOf = (title: string, text: string) => `  ${title.padEnd(9)} ${asText(text)}`.trimEnd();
  return rows
    .flatMap(([title, text = []]) => [text].flat().map((line, index) => lineOf(index ? "" : title, line)))
    .join("\n");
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
