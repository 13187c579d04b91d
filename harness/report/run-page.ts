import { markup } from "../base/markup.ts";
import { eventsOf, type History } from "../history/events.ts";
import type { Judgement } from "../judge/judge.ts";
import type { Verdict } from "../judge/verdict.ts";
import { chartOf } from "./chart.ts";
import { figure, page } from "./page.ts";
import { formatTimeline } from "./timeline.ts";

/** The page for a run that a matcher rejected. With a judgement, it charts the metric that failed. */
export function runPage(verdict: Verdict, run: History, judgement?: Judgement): string {
  const inspection = judgement?.inspections.find((each) => each?.problem) ?? judgement?.inspections.at(-1);
  const chart = judgement && inspection && chartOf(inspection, judgement.expectation);
  const output = eventsOf(run, "output")
    .slice(-200)
    .map((event) => `${event.host}: ${event.line.slice(0, 400)}`);
  const body = markup`<h2>Timeline</h2><pre>${formatTimeline(run)}</pre>${figure(chart)}
<details><summary>The end of the output</summary><pre>${output.join("\n")}</pre></details>`;
  return page(verdict.outcome, verdict.message, body);
}
