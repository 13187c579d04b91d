// Did it end well, and run the right steps, with all its ranks together?
import { groupBy } from "../../base/group-by.ts";
import type { Point } from "../../history/reader/curve.ts";
import type { Trace } from "../../history/trace.ts";
import type { Place, Problem, WrongSteps } from "../problem.ts";
import type { Pairing } from "../series/align.ts";
import { differences, type Resume, type Source } from "./answer.ts";

export const compareSteps: Source = (resume) => {
  const [primary] = resume.pairings;
  // Ranks that disagree also hang or fail while they wait for each other.
  const { run, apart, expectation } = resume;
  // The ranks of a run that was struck may have stood anywhere.
  const disagreement = run.warned || run.killedRank !== undefined ? undefined : primary && ranksProblem(primary);
  // Where a step is another amount of work, a restart may rightly go on counting from the old number.
  const canCount = primary && (apart !== "changed" || expectation.change?.countsAlike);
  return differences(disagreement ?? endingProblem(run) ?? (canCount && stepsProblem(primary, resume)));
};

export function endingProblem({ code, cutOff, exception, tail, warned, killedRank }: Trace): Problem | undefined {
  if (warned?.missed)
    return { kind: "missed-warning", signal: warned.signal, missed: warned.missed, program: warned.program };
  if (cutOff === "hang") return { kind: "hang", ...(killedRank !== undefined && { afterDeathOf: killedRank }) };
  if (cutOff === "runaway") return { kind: "wrong-steps", how: "runaway" };
  return code === 0 ? undefined : { kind: "restart-failed", code, exception, lastLine: tail.at(-1)?.trim() };
}

function stepsProblem(pairing: Pairing, { run, kill, expectation, mayBeOver }: Resume): WrongSteps | undefined {
  const { alignment, curve, reference, dialect } = pairing;
  const { points } = reference;
  const placeOf = (point: Point | undefined): Place => ({ axis: dialect.axis, position: point?.position ?? 0 });
  const end = expectation.reference.wasKilled ? undefined : placeOf(points.at(-1));
  const wrong = (how: WrongSteps["how"], at?: Place): WrongSteps => ({ kind: "wrong-steps", how, at, end });
  const { reached, furthest = Infinity } = kill;
  const indexes = [...alignment.points.keys()];
  const last = curve.points.at(-1);
  if (last && alignment.pickUp > furthest && alignment.pickUp < points.length && expectation.hasFixedLines)
    return wrong("skipped", placeOf(points[reached + 1]));
  if (!expectation.hasFixedEnd) return undefined;
  if (alignment.beyond > 0) return { ...wrong("too-many", placeOf(last)), extra: alignment.beyond };

  if (!run.wasKilled) {
    if (!last) return mayBeOver || curve.hasCarriedRows ? undefined : wrong("none");
    // A line that is printed every so many steps since the process began falls on other steps after a restart.
    const endsNearby = alignment.hasOtherRhythm && last.position > (points.at(-2)?.position ?? Infinity);
    const ended = alignment.hasOtherRhythm ? last : points[indexes.at(-1) ?? -1];
    if (!alignment.points.has(points.length - 1) && !endsNearby) return wrong("ended", placeOf(ended));
  }
  if (!expectation.hasFixedLines || alignment.hasOtherRhythm) return undefined;
  const beforeGap = indexes.find((index, turn) => (indexes[turn + 1] ?? index) > index + 1);
  return beforeGap === undefined ? undefined : wrong("skipped", placeOf(points[beforeGap + 1]));
}

function ranksProblem({ alignment, reference, dialect }: Pairing): Problem | undefined {
  const placeOf = (index: number): Place => ({ axis: dialect.axis, position: reference.points[index]?.position ?? 0 });
  const [start] = alignment.points.keys();
  if (start === undefined) return undefined;
  const isTraining = (key: string) => reference.series.get(key)?.shape === dialect.main;
  const expected = [...(reference.points[start]?.values.keys() ?? [])].filter(isTraining);
  const speakers = groupBy(expected, (key) => `${reference.series.get(key)?.host} ${reference.series.get(key)?.rank}`);
  const hasSeveralHosts = new Set(expected.map((key) => reference.series.get(key)?.host)).size > 1;

  const pickUps = [...speakers.values()].flatMap((keys) => {
    const { rank, host } = reference.series.get(keys[0] as string) ?? {};
    const [index] = [...alignment.points].find(([, { values }]) => keys.some((key) => values.has(key))) ?? [];
    return index === undefined ? [] : [{ rank, host: hasSeveralHosts ? host : undefined, index }];
  });
  if (pickUps.length > 1 && pickUps.some(({ index }) => index > start)) {
    const inOrder = pickUps.toSorted((a, b) => (a.rank ?? 0) - (b.rank ?? 0));
    return { kind: "ranks-disagree", pickUps: inOrder.map(({ index, ...who }) => ({ ...who, at: placeOf(index) })) };
  }

  // Ranks that do not say who they are show it by too few lines, for more than the one step that a save can split.
  const [key = ""] = expected;
  const countAt = (point: Point | undefined) => point?.values.get(key)?.length ?? 0;
  const [whole] =
    [...alignment.points].find(([index, point]) => countAt(point) >= countAt(reference.points[index])) ?? [];
  const isLate = whole !== undefined && whole > start + 1 && countAt(alignment.points.get(start)) > 0;
  return isLate ? { kind: "ranks-disagree", pickUps: [{ at: placeOf(start) }, { at: placeOf(whole) }] } : undefined;
}
