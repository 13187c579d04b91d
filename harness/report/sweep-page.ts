import { groupBy } from "../base/group-by.ts";
import { type Markup, markup } from "../base/markup.ts";
import { formatBytes, formatSeconds } from "../base/wording.ts";
import type { SourceLine } from "../model/findings.ts";
import { figure, page } from "./page.ts";
import type { Finding, PointReport, SeenFinding, SweepReport } from "./sweep-report.ts";
import { describeExtent, describeNeeds, placeOf, titleOf } from "./sweep-text.ts";

const MARKS: Record<string, string> = { sound: "✓", "not run": "", "not confirmed": "?" };

export function sweepPage(report: SweepReport): string {
  const numbered = [...report.points.entries()];
  const rowOf = ({ circumstance }: PointReport) =>
    circumstance === "any kill" || circumstance === "a kill during a save"
      ? "One kill, in order of time"
      : `After ${circumstance}`;
  const rows = [...new Set(report.points.map(rowOf))];
  const body = markup`<pre>${report.command}</pre>
<p class="soft">Recognised ${report.recognised}. Took ${formatSeconds(report.seconds)}.</p>
${report.notes.length > 0 && markup`<ul>${report.notes.map((note) => markup`<li>${note}</li>`)}</ul>`}
${report.findings.map(findingCard)}
<h2>Crash points</h2>
<p class="soft">Squares are moments inside a save, and circles lie between saves. Pale ones were inferred. Choose one to see its files.</p>
${rows.map((row) => markup`<div>${row}</div>${mapOf(numbered.filter(([, point]) => rowOf(point) === row))}`)}
${numbered.map(pointCard)}
${report.chart && markup`<h2>A sound restart</h2>${figure(report.chart)}`}`;
  return page(report.verdict, report.summary, body);
}

function findingCard(finding: Finding) {
  return markup`<article>${headingOf(finding)}
<dl><dt>Killed</dt><dd>${finding.crashPoint}<span class="soft">${describeExtent(finding)}</span></dd>
${termsOf(finding)}
<dt>Replay</dt><dd><pre>${finding.shortReplay}</pre>${finding.replayNeeds && `Needs ${describeNeeds(finding)}.`}</dd></dl>
${finding.grid && gridTable(finding.grid)}${figure(finding.chart)}<details><summary>The end of the restart's output</summary><pre>${finding.output}</pre></details></article>`;
}

export const headingOf = (finding: SeenFinding): Markup =>
  markup`<h3 class="${finding.accepted ? "soft" : "fail"}">${titleOf(finding)}${finding.accepted && " (accepted)"}</h3>`;

export function termsOf(finding: SeenFinding): Markup {
  return markup`${finding.lost && markup`<dt>State</dt><dd class="lines">${finding.lost.details}</dd>`}
<dt>Evidence</dt><dd>${finding.evidence}</dd>
${finding.lost?.effect && markup`<dt>Effect</dt><dd>${finding.lost.effect}</dd>`}
${finding.likelyCause && markup`<dt>Cause</dt><dd class="lines">${finding.likelyCause}</dd>`}
${finding.source.length > 0 && markup`<dt>Source</dt><dd>${finding.source.map(excerptOf)}</dd>`}
${finding.fix && markup`<dt>Fix</dt><dd><pre>${finding.fix}</pre></dd>`}
${finding.lost?.offer && markup`<dt>Allow</dt><dd>${finding.lost.offer}</dd>`}`;
}

/** A library's lines are folded away, since the user's are the ones to change. */
function excerptOf(source: SourceLine) {
  const { first = 0, lines = [] } = source.excerpt ?? {};
  const rows = lines.map((text, index) => {
    const row = `${String(first + index).padStart(String(first + lines.length).length)}  ${text}`;
    return first + index === source.line ? markup`<mark>${row}</mark>` : markup`<span>${row}</span>`;
  });
  return markup`<details class="source" ${!source.inLibrary && "open"}><summary><code>${placeOf(source)}</code> <span class="soft">${source.role}</span></summary>${rows.length > 0 && markup`<pre>${rows}</pre>`}</details>`;
}

function gridTable({ firstUpdate, rows }: NonNullable<Finding["grid"]>) {
  const columns = rows[0]?.isSame.map((_, index) => index) ?? [];
  const firstWrong = columns.find((column) => rows.some(({ isSame }) => isSame[column] === false));
  const cell = (isSame: boolean | null, column: number) => {
    if (isSame !== false) return markup`<td class="pass">${isSame ? "✓" : ""}</td>`;
    return markup`<td class="${column === firstWrong ? "first" : "fail"}">✕</td>`;
  };
  return markup`<table class="grid"><caption class="soft">Each part beside the undisturbed run's. The first difference is filled.</caption>
<tr><th scope="row">before update</th>${columns.map((column) => markup`<th scope="col">${firstUpdate + column}</th>`)}</tr>
${rows.map(({ part, isSame }) => markup`<tr><th scope="row">${part}</th>${isSame.map(cell)}</tr>`)}</table>`;
}

/** The crash points of one save lie together, under the step that it follows. */
function mapOf(points: [number, PointReport][]) {
  const saves = [...groupBy(points, ([, { after }]) => (after ? `after ${after}` : "at the start"))];
  return markup`<div class="saves">${saves.map(([label, own]) => markup`<div><small class="soft">${label}</small><div class="map">${own.map(tile)}</div></div>`)}</div>`;
}

function tile([index, { result, circumstance, description, inferredBy }]: [number, PointReport]) {
  const classes = `${result.replace(" ", "-")}${circumstance === "any kill" ? " settled" : ""}${inferredBy ? " inferred" : ""}`;
  const label = `${result}: ${description}`;
  return markup`<a href="#point-${index}" class="${classes}" title="${label}" aria-label="${label}">${MARKS[result] ?? "✕"}</a>`;
}

function pointCard([index, { result, description, evidence, files, inferredBy }]: [number, PointReport]) {
  const rows = files.map(
    ({ path, size }) =>
      markup`<tr><td><code>${path}</code></td><td class="soft">${size !== undefined && formatBytes(size)}</td></tr>`,
  );
  return markup`<section class="point" id="point-${index}"><h3>${result}: killed ${description}</h3><p>${inferredBy && `Inferred by ${inferredBy}. `}${evidence}</p>
${files.length > 0 ? markup`<table>${rows}</table>` : "The folder is empty."}</section>`;
}
