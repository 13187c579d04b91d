import { isDeepStrictEqual } from "node:util";
import { baseName, type Dialect } from "../history/curve.ts";
import { isClockMetric } from "../history/step-line.ts";
import type { Outcome, Reference } from "./restart.ts";

export interface Agreement {
  reference: Reference;
  /** The metrics and artifacts on which the runs differ. */
  unsteady: string[];
}

/** What can be expected of a restart, given how alike these undisturbed runs were. */
export function agreementOf(runs: Outcome[], dialect: Dialect, ignored: string[]): Agreement {
  const [first, ...others] = runs as [Outcome, ...Outcome[]];
  const names = [...new Set(first.points.flatMap(({ values }) => Object.keys(values)))].filter(
    (name) => !isClockMetric(baseName(name)) && !ignored.includes(baseName(name)) && !ignored.includes(name),
  );
  const byPosition = others.map(({ points }) => new Map(points.map(({ position, values }) => [position, values])));
  const isSteady = (name: string) =>
    byPosition.every((other) =>
      first.points.every(
        ({ position, values }) =>
          !other.has(position) || isDeepStrictEqual(values[name]?.toSorted(), other.get(position)?.[name]?.toSorted()),
      ),
    );
  const artifacts = Object.entries(first.artifacts).filter((entry): entry is [string, string] =>
    others.every((run) => run.artifacts[entry[0]] === entry[1]),
  );
  const steps = ({ points }: Outcome) => (dialect.bars ? points.slice(-1) : points).map(({ position }) => position);

  const metrics = names.filter(isSteady);
  const hasFixedSteps = others.every((run) => isDeepStrictEqual(steps(run), steps(first)));
  const reference = { dialect, points: first.points, metrics, hasFixedSteps, artifacts: Object.fromEntries(artifacts) };
  const unsteady = [
    ...names.filter((name) => !metrics.includes(name)),
    ...Object.keys(first.artifacts).filter((path) => !(path in reference.artifacts)),
    ...(hasFixedSteps ? [] : ["the number of steps"]),
  ];
  return { reference, unsteady };
}
