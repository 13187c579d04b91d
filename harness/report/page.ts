import { Markup, markup } from "../base/markup.ts";
import type { Chart } from "./sweep-report.ts";

const STYLE = new Markup(`
:root { color-scheme: light dark; --ink: light-dark(#1c2128, #e6edf3); --soft: light-dark(#59636e, #9198a1); --line: light-dark(#d1d9e0, #3d444d);
  --well: light-dark(#f6f8fa, #151b23); --good: light-dark(#1a7f37, #3fb950); --bad: light-dark(#cf222e, #f85149); --unsure: light-dark(#9a6700, #d29922); }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: light-dark(#fff, #0d1117); max-width: 58rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.5rem; margin-bottom: .25rem } h2 { font-size: 1.15rem; margin-top: 2rem } h3 { font-size: 1.05rem; margin: 0 }
code, pre { font: 13px/1.45 ui-monospace, monospace } pre { background: var(--well); padding: .6rem .8rem; border-radius: 6px; white-space: pre-wrap; margin: .4rem 0 }
.pass { color: var(--good) } .fail, .error { color: var(--bad) } .inconclusive { color: var(--unsure) } .soft, .skipped, dt { color: var(--soft) }
article, .point { border: 1px solid var(--line); border-radius: 8px; padding: 1rem; margin: 1rem 0 }
.lines { white-space: pre-line } .source { margin-bottom: .4rem } .source pre { white-space: pre; overflow-x: auto } .source pre > * { display: block }
mark { color: inherit; background: light-dark(#ffebe9, #4b1d21) }
dl { display: grid; grid-template-columns: 7rem minmax(0, 1fr); gap: .3rem 1rem; margin: .6rem 0 } dd { margin: 0 } dd pre { margin: 0 }
.index { grid-template-columns: 8rem minmax(0, 1fr); gap: 0 } .index > * { border-top: 1px solid var(--line); padding: .6rem 0 }
.saves { display: flex; flex-wrap: wrap; gap: 0 1.2rem }
.map { display: flex; flex-wrap: wrap; gap: 4px; margin: .3rem 0 .8rem }
.map a { width: 24px; height: 24px; line-height: 24px; text-align: center; text-decoration: none; border-radius: 4px; color: #fff; background: var(--bad) }
.map .sound { background: var(--good) } .map .not-run { background: var(--line) } .map .not-confirmed { background: var(--unsure) }
.map .inferred { opacity: .5 } .map .settled { border-radius: 50% } .point:not(:target) { display: none } td { padding-right: 2rem }
.grid { margin: 1rem 0 } .grid caption { caption-side: bottom; text-align: left } .grid th { color: var(--soft); font-weight: normal }
.grid th[scope=row] { text-align: left; padding-right: 1rem } .grid td { width: 2rem; padding: 0; text-align: center; border-radius: 4px; background: var(--well) } .grid .first { color: #fff; background: var(--bad) }
figure { margin: 1rem 0 } svg { width: 100%; max-width: 44rem } svg text { fill: var(--soft); font-size: 12px }
polyline { fill: none; stroke-width: 2 } .reference { stroke: var(--soft) } .resumed { stroke: #0a84ff; stroke-dasharray: 6 3 } circle { fill: #0a84ff }`);

/** One file with nothing to fetch and no script. */
export function page(verdict: string, summary: string, body: Markup): string {
  return markup`<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>spotcheck: ${verdict}</title><style>${STYLE}</style></head>
<body><h1><span class="${verdict}">${verdict.toUpperCase()}</span> ${summary}</h1>
${body}</body></html>
`.text;
}

const BOX = { left: 70, right: 690, top: 10, bottom: 190 };

const extremesOf = (values: number[]): [number, number] => [Math.min(...values), Math.max(...values)];

/** The resumed curve over the one that it is compared with. */
export function figure(chart: Chart | undefined, reference = "undisturbed"): Markup | undefined {
  if (!chart || chart.reference.length < 2) return undefined;
  const all = [...chart.reference, ...chart.resumed];
  const [x0, x1] = extremesOf(all.map(([x]) => x));
  const [y0, y1] = extremesOf(all.map(([, y]) => y));
  const place = ([x, y]: [number, number]) => {
    const across = BOX.left + ((x - x0) / (x1 - x0 || 1)) * (BOX.right - BOX.left);
    const down = BOX.bottom - ((y - y0) / (y1 - y0 || 1)) * (BOX.bottom - BOX.top);
    return [across.toFixed(1), down.toFixed(1)];
  };
  const line = (name: "reference" | "resumed") =>
    markup`<polyline class="${name}" points="${chart[name].map(place).join(" ")}"/>`;
  const label = (x: number, y: number, anchor: string, value: number) =>
    markup`<text x="${x}" y="${y}" text-anchor="${anchor}">${Number(value.toPrecision(4))}</text>`;
  const [cx, cy] = chart.resumed[0] ? place(chart.resumed[0]) : [];
  return markup`<figure><svg viewBox="0 0 700 215" role="img" aria-label="${chart.metric}, ${reference} and resumed">
<path d="M${BOX.left} ${BOX.top}V${BOX.bottom}H${BOX.right}" fill="none" stroke="var(--line)"/>
${line("reference")}${line("resumed")}${cx && markup`<circle cx="${cx}" cy="${cy}" r="4"/>`}
${label(BOX.left - 8, BOX.top + 8, "end", y1)}${label(BOX.left - 8, BOX.bottom, "end", y0)}${label(BOX.left, 208, "start", x0)}${label(BOX.right, 208, "end", x1)}
</svg><figcaption class="soft"><code>${chart.metric}</code> ${reference} (solid), and after the restart (dashed, from the dot)</figcaption></figure>`;
}
