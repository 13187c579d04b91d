import type { Point } from "../history/reader/curve.ts";
import type { Expectation } from "../judge/expectation.ts";
import type { Inspection } from "../judge/inspect.ts";
import type { Chart } from "./sweep-report.ts";
import { describeSeries } from "./words/places.ts";

const MOST_POINTS = 400;

/** A restart beside the reference, in the series that differs, or else in one that says what was learned. */
export function chartOf({ problem, aligned, answers }: Inspection, expectation: Expectation): Chart | undefined {
  const { traits, reference, dialect } = expectation;
  const differing =
    problem?.kind === "diverged" && problem.subject === "metric" && problem.at ? problem.key : undefined;
  const keys = answers.flatMap(({ key }) => (key && !traits.get(key)?.leftOut ? key : []));
  const key = differing ?? keys.find((each) => traits.get(each)?.isLearned) ?? keys[0];
  const trait = traits.get(key ?? "");
  if (!key || !trait) return undefined;
  const source = dialect.findIndex((each) => each.source === trait.series.source);
  const points = reference.curves[source]?.points ?? [];
  const stride = Math.ceil(points.length / MOST_POINTS);
  const lineOf = (entries: Iterable<[number, Point]>) =>
    [...entries].flatMap(([index, { values }]): [number, number][] => {
      const value = (values.get(key) ?? []).reduce((least, each) => Math.min(least, each), Infinity);
      const x = dialect[source]?.axis === "epoch and step" ? index + 1 : (points[index]?.position ?? 0);
      return index % stride === 0 && Number.isFinite(value) ? [[x, value]] : [];
    });
  return {
    metric: describeSeries(trait.series),
    reference: lineOf(points.entries()),
    resumed: lineOf(aligned[source] ?? []),
  };
}
