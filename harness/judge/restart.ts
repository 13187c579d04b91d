import { baseName, type Dialect, labelOf, type Point } from "../history/curve.ts";
import type { FindingKind } from "./verdict.ts";

/** What undisturbed runs do, as far as they agree. */
export interface Reference {
  dialect: Dialect;
  points: Point[];
  /** The metrics that may be compared. */
  metrics: string[];
  /** Whether the runs agree on which steps there are. */
  hasFixedSteps: boolean;
  /** Path to digest, for the artifacts that may be compared. */
  artifacts: Record<string, string>;
}

/** How one run of the program went. */
export interface Outcome {
  code: number;
  /** Set if the sweep ended the run itself. */
  cutOff?: "hang" | "runaway";
  points: Point[];
  /** `null` for one that should be there and is not. One that this run says nothing about is left out. */
  artifacts: Record<string, string | null>;
  tail: string;
  /** The files in the checkpoint folder that it opened to read, if that is known. */
  reads?: string[];
}

export interface Problem {
  kind: FindingKind;
  evidence: string;
  metric?: string;
  /** The index in the reference of the first point that differs. */
  differsAt?: number;
}

export interface Inspection {
  /** The index in the reference at which it picked up: the reference's length if it had nothing left to do. */
  pickUp?: number;
  /** The restart's points in order, under their index in the reference. */
  aligned: Map<number, Point>;
  /** How many values and artifacts were compared. */
  compared: number;
  problem?: Problem;
}

/** Judges one restart by itself. `isFinished` says that its state may be that of a run with no steps left. */
export function inspectRestart(outcome: Outcome, reference: Reference, isFinished: boolean): Inspection {
  const { aligned, beyond } = align(outcome.points, reference);
  const hasRun = outcome.code === 0 && !outcome.cutOff;
  const [pickUp = reference.points.length] = aligned.keys();
  const values = compareValues(aligned, reference);
  const artifacts = Object.keys(reference.artifacts).filter((path) => path in outcome.artifacts);
  const problem =
    ranksProblem(aligned, reference) ??
    endingProblem(outcome) ??
    stepsProblem(aligned, beyond, outcome, reference, isFinished) ??
    values.problem ??
    artifactProblem(artifacts, outcome, reference);
  return {
    pickUp: hasRun && reference.points.length > 0 ? pickUp : undefined,
    aligned,
    compared: values.compared + artifacts.length,
    problem,
  };
}

/** A counter that starts again at each restart is lined up by its values, or failing that by its end. */
function align(points: Point[], reference: Reference): { aligned: Map<number, Point>; beyond: number } {
  const indexes = new Map(reference.points.map(({ position }, index) => [position, index]));
  const agreesAt = (shift: number) =>
    [0, 1].some((first) => agree(points[first], reference.points[shift + first], reference));
  let shift = 0;
  if (points[0] && indexes.get(points[0].position) === 0 && !agreesAt(0)) {
    const byEnd = Math.max(0, reference.points.length - points.length);
    shift = [byEnd, ...reference.points.keys()].find(agreesAt) ?? byEnd;
  }
  const aligned = new Map<number, Point>();
  const last = reference.points.at(-1)?.position ?? Infinity;
  let beyond = 0;
  for (const point of points) {
    const index = (indexes.get(point.position) ?? Number.NaN) + shift;
    if (index < reference.points.length) aligned.set(index, point);
    else if (index >= reference.points.length || point.position > last) beyond++;
  }
  return { aligned, beyond };
}

const comparable = (point: Point, wanted: Point, { metrics }: Reference) =>
  Object.keys(point.values).filter((name) => metrics.includes(name) && name in wanted.values);

function isAmong(values: number[] | undefined, wanted: number[] | undefined): boolean {
  const known = new Set(wanted);
  return (values as number[]).every((value) => known.has(value));
}

function agree(point: Point | undefined, wanted: Point | undefined, reference: Reference): boolean {
  if (!point || !wanted) return false;
  const names = comparable(point, wanted, reference);
  return names.length > 0 && names.every((name) => isAmong(point.values[name], wanted.values[name]));
}

function compareValues(aligned: Map<number, Point>, reference: Reference): { compared: number; problem?: Problem } {
  const { points, dialect } = reference;
  const printedSoFar = new Set<string>();
  let compared = 0;
  for (const [index, point] of aligned) {
    const wanted = points[index] as Point;
    for (const name of comparable(point, wanted, reference)) {
      const isFirst = !printedSoFar.has(name);
      printedSoFar.add(name);
      // A bar shows the numbers of a neighbouring step until it is redrawn.
      const candidates = dialect.bars
        ? points.slice(Math.max(0, index - 1), index + 2).flatMap(({ values }) => values[name] ?? [])
        : wanted.values[name];
      if (isAmong(point.values[name], candidates)) compared++;
      else if (!(isFirst && mayBeAveraged(name, index, reference))) {
        const evidence = `${name} differs at ${labelOf(wanted.position, dialect)}: ${shown(wanted.values[name])} undisturbed, ${shown(point.values[name])} after the restart`;
        return { compared, problem: { kind: "diverged", evidence, metric: name, differsAt: index } };
      }
    }
  }
  return { compared };
}

const shown = (values: number[] | undefined) => (values as number[]).slice(0, 8).join(" and ");

/** Where a line covers several steps, the first one after a restart may rightly cover fewer. */
function mayBeAveraged(name: string, index: number, { points, dialect }: Reference): boolean {
  if (index === 0 || /^(val|eval|test)|^(lr|learning.rate)$/i.test(baseName(name))) return false;
  const previous = points.slice(0, index).findLast(({ values }) => name in values);
  return (
    dialect.bars ||
    dialect.axis === "epoch" ||
    dialect.axis === "line" ||
    (points[index]?.position ?? 0) - (previous?.position ?? -Infinity) > 1
  );
}

function ranksProblem(aligned: Map<number, Point>, { points, dialect }: Reference): Problem | undefined {
  const pickUps = new Map<number, number>();
  for (const [index, { ranks }] of aligned) for (const rank of ranks) if (!pickUps.has(rank)) pickUps.set(rank, index);
  const first = Math.min(...pickUps.values());
  // A rank that the undisturbed run shows at the first step, and that appears only later.
  if (![...pickUps].some(([rank, index]) => index > first && points[first]?.ranks.includes(rank))) return undefined;
  const each = [...pickUps]
    .sort(([a], [b]) => a - b)
    .map(([rank, index]) => `rank ${rank} at ${labelOf(points[index]?.position ?? 0, dialect)}`);
  return { kind: "ranks-disagree", evidence: `The ranks picked up at different steps: ${each.join(", ")}` };
}

/** The program's own, and not the one with which torchrun reports it. */
export const isExceptionLine = (line: string): boolean =>
  /^(\[rank\d+\]: )?[\w.]*(Error|Exception)\b/.test(line) && !line.includes("ChildFailedError");

function endingProblem({ code, cutOff, tail }: Outcome): Problem | undefined {
  if (cutOff === "hang") return { kind: "hang", evidence: "The restart stopped printing steps, and did not exit" };
  if (cutOff || code === 0) return undefined;
  const lines = tail.split("\n").map((line) => line.trim());
  const error = lines.findLast(isExceptionLine) ?? lines.at(-1);
  const ending = code < 0 ? `was killed by signal ${-code}` : `exited with code ${code}`;
  return { kind: "restart-failed", evidence: `The restart ${ending}${error ? `: ${error.slice(0, 300)}` : ""}` };
}

function stepsProblem(
  aligned: Map<number, Point>,
  beyond: number,
  outcome: Outcome,
  reference: Reference,
  isFinished: boolean,
): Problem | undefined {
  const { points, dialect } = reference;
  const label = (point: Point | undefined) => labelOf(point?.position ?? 0, dialect);
  const wrong = (what: string): Problem => ({
    kind: "wrong-steps",
    evidence: `The restart ${what}; the undisturbed run ends at ${label(points.at(-1))}`,
  });
  if (outcome.cutOff === "runaway") return wrong("ran on and on, and was stopped");
  if (!reference.hasFixedSteps || points.length === 0) return undefined;
  if (beyond > 0) return wrong(`ran ${beyond} too many`);
  if (outcome.points.length === 0) return isFinished ? undefined : wrong("exited without running a step");
  const indexes = [...aligned.keys()];
  if (!aligned.has(points.length - 1))
    return wrong(`ended at ${label(points[indexes.at(-1) ?? -1] ?? outcome.points.at(-1))}`);
  // A line that is printed every so many steps since the start falls on other steps after a restart.
  const keepsRhythm = !dialect.bars && aligned.size === outcome.points.length;
  const skipped = points.findIndex((_, index) => index > (indexes[0] as number) && !aligned.has(index));
  return keepsRhythm && skipped >= 0 ? wrong(`skipped ${label(points[skipped])}`) : undefined;
}

function artifactProblem(paths: string[], outcome: Outcome, reference: Reference): Problem | undefined {
  const path = paths.find((each) => outcome.artifacts[each] !== reference.artifacts[each]);
  return path === undefined
    ? undefined
    : {
        kind: "diverged",
        evidence: `${path} ${outcome.artifacts[path] ? "differs from the undisturbed run's" : "is missing"}`,
      };
}
