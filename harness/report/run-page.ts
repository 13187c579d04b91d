import { markup } from "../base/markup.ts";
import { eventsOf, type History } from "../history/events.ts";
import { isClockMetric } from "../history/step-line.ts";
import type { Verdict } from "../judge/verdict.ts";
import { figure, page } from "./page.ts";
import { formatTimeline } from "./timeline.ts";

/** The page for a run that a matcher rejected. */
export function runPage(verdict: Verdict, run: History, steady: History | undefined): string {
  const steps = eventsOf(run, "step");
  const { host, attempt } = steps.at(-1) ?? {};
  const line = (events: typeof steps, metric: string) =>
    events.flatMap(({ step, metrics, host: own }): [number, number][] =>
      own === host && Number.isFinite(metrics[metric]) ? [[step, metrics[metric] as number]] : [],
    );
  const metrics = [...new Set(steps.flatMap((event) => Object.keys(event.metrics)))]
    .filter((name) => !isClockMetric(name))
    .slice(0, 6);
  const charts = metrics.map(
    (metric) =>
      steady &&
      figure({
        metric,
        reference: line(eventsOf(steady, "step"), metric),
        resumed: line(
          steps.filter((event) => event.attempt === attempt),
          metric,
        ),
      }),
  );
  const output = eventsOf(run, "output")
    .slice(-200)
    .map((event) => `${event.host}: ${event.line.slice(0, 400)}`);
  const body = markup`<h2>Timeline</h2><pre>${formatTimeline(run)}</pre>${charts}
<details><summary>The end of the output</summary><pre>${output.join("\n")}</pre></details>`;
  return page(verdict.outcome, verdict.message, body);
}
