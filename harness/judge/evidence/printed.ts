// Does it print the same? Each series of its output and its metric files, step by step.
import type { Point } from "../../history/reader/curve.ts";
import { BARS, UPDATES } from "../../history/reader/reading.ts";
import { pointsOf } from "../../history/trace.ts";
import { isNamedAsEvaluation, isNamedAsResult, isNamedAsSchedule } from "../names.ts";
import type { MetricDiffers } from "../problem.ts";
import type { Pairing } from "../series/align.ts";
import { countsOwnLines, type Step, smoothsAnother, sumsTheSameSteps } from "../series/running-means.ts";
import { distance, lastDigitOf, rangeOf, rising } from "../series/samples.ts";
import { allowanceOf, type Trait } from "../series/traits.ts";
import { type Answer, type Resume, type Source, type SourceName, unknown } from "./answer.ts";

/** One series of one restart. */
interface Compared extends Resume, Pairing {
  key: string;
  trait: Trait;
}

/** Noise grows as a run goes on, so it is trusted for only so many lines past those that it was measured on. */
const LINES_PAST_THE_NOISE = 4;

export const comparePrinted: Source = (resume) => {
  // The probe's one number only places its updates, whose state is compared in full.
  const bySource = resume.pairings
    .filter(({ dialect }) => dialect.source !== UPDATES)
    .map((pairing) =>
      [...pairing.reference.series].flatMap(([key, series]) => {
        const trait = resume.expectation.traits.get(key) as Trait;
        const answer = answerOn({ ...resume, ...pairing, key, trait });
        return answer ? { ...answer, series, key } : [];
      }),
    );
  // The earliest difference of the first source is told. At one step, a series that began again says most.
  const placeOf = (answer: Answer) => {
    const { at, repeatsBeginning } = (answer.is === "different" ? answer.problem : {}) as Partial<MetricDiffers>;
    return (at?.position ?? Number.MAX_SAFE_INTEGER) - Number(repeatsBeginning) / 1e3 || 0;
  };
  const answers = bySource.flatMap((own) => own.sort((a, b) => placeOf(a) - placeOf(b)));
  const hasLearnedAlike = answers.some((answer) => answer.is === "same" && answer.isLearned);
  return answers.map((answer) => (answer.is === "different" ? weighed(answer, hasLearnedAlike, resume) : answer));
};

/** Says which stronger evidence would make a difference mere bookkeeping, and whether it may only be a clock's. */
function weighed(answer: Answer & { is: "different" }, hasLearnedAlike: boolean, resume: Resume): Answer {
  const { key, series, got, repeatsBeginning, at } = answer.problem as MetricDiffers;
  if (got.length === 0 || !got.every(Number.isFinite)) return answer;
  const { isMeasured, isCoarse, precision } = resume.expectation.traits.get(key) as Trait;
  const isGauge = hasLearnedAlike && repeatsBeginning && (isCoarse || precision.decimals === 0);
  const yieldsTo: SourceName[] = isGauge ? ["live", "saves"] : at && isInProbesSight(key, resume) ? ["live"] : [];
  const isNoClock =
    isMeasured ||
    repeatsBeginning ||
    [isNamedAsResult, isNamedAsSchedule, isNamedAsEvaluation].some((is) => is(series));
  if (isNoClock || !hasLearnedAlike) return { ...answer, yieldsTo, isUnmeasured: !isMeasured };
  return unknown("may be a clock", { key, series, stopsPass: true, isUnmeasured: true, yieldsTo: ["live"] });
}

/** The probe sees training, and not evaluation. A value that is printed more often than the model is evaluated is of training. */
function isInProbesSight(key: string, { expectation: { reference, traits } }: Resume): boolean {
  const evaluations = reference.inside.updates.get(0)?.filter(({ hasEvaluated }) => hasEvaluated).length ?? 0;
  const lines = reference.curves.flatMap(({ points }) => points).filter(({ values }) => values.has(key)).length;
  return !isNamedAsEvaluation((traits.get(key) as Trait).series) && lines > evaluations + 1;
}

/** Nothing, if the restart had no cause to print the series. */
function answerOn(compared: Compared): Answer | undefined {
  const { key, trait, reference, apart, origin } = compared;
  const { leftOut, precision, noise } = trait;
  const notANumber = leftOut !== "ignored" && leftOut !== "clock" && turnsNotFinite(compared);
  if (notANumber) return differsIn(compared, notANumber);
  if (leftOut) return unknown(leftOut);
  // An unseeded program that starts over draws other numbers, through no fault.
  if (apart && (apart === "allowed" || !trait.isSeeded)) return unknown(apart);
  // One that has slack differs between the two commands only by rounding.
  if (apart === "changed" && trait.slack === undefined) return unknown(apart);
  if (reference.closing.has(key)) return compareClosing(compared);

  const all = stepsWith(compared);
  const [first] = all;
  if (!first) return undefined;
  // A restart that was cut from another run parted from the reference when that one began.
  const since = origin ? (pointsOf(origin)[0]?.position ?? 0) : Infinity;
  const before = reference.points.slice(0, first.index).filter(({ values }) => values.has(key));
  const parted = before.filter(({ position }) => position >= since).length;
  const steps = noise ? all.slice(0, Math.max(0, noise.growth.length + LINES_PAST_THE_NOISE - parted)) : all;
  const differing = steps.filter((step, turn) => !agreesAt(step, turn, parted, compared));
  const missing = differing.find(({ got }) => !got.values.has(key));
  if (missing) return different(missing, steps, compared);
  const same = (agreeing: Step[]): Answer => ({
    is: "same",
    steps: agreeing.map(({ index }) => index),
    isMean: differing[0] === first && agreeing[0] !== first,
    isLearned: trait.isLearned && agreeing.length > 0,
    isUnmeasured:
      !trait.isMeasured &&
      agreeing.some(({ got, wanted }) => String(got.values.get(key)) !== String(wanted.values.get(key))),
  });
  if (differing.length === 0) return same(steps);

  if (sumsTheSameSteps(key, steps, compared, precision)) return same(steps);
  const told = reference.points.filter(({ values }) => values.size > 0);
  if (countsOwnLines(key, steps, told) || smoothsAnother(key, steps, told, precision)) return unknown("a mean");
  const mayExcuseFirst = differing[0] === first && mayBeAveraged(first, compared);
  if (mayExcuseFirst && steps.length === 1)
    return unknown("may be a mean", { stopsPass: true, isUnmeasured: !trait.isMeasured, yieldsTo: ["live"] });
  const counted = mayExcuseFirst ? steps.slice(1) : steps;
  const unexcused = mayExcuseFirst ? differing.slice(1) : differing;
  if (isChance(unexcused, counted, compared)) return same(counted.filter((step) => !unexcused.includes(step)));
  return different(unexcused[0] as Step, steps, compared);
}

/** No seed, noise or allowance explains a value that was always a number, and is none when the restart ends. */
function turnsNotFinite({ key, curve, reference, dialect }: Compared): Difference | undefined {
  const isNumber = ({ values }: Point) => values.get(key)?.every(Number.isFinite) ?? true;
  const own = curve.points.filter(({ values }) => values.has(key));
  const first = own[own.findLastIndex(isNumber) + 1];
  if (!first || !reference.points.every(isNumber)) return undefined;
  const { position } = first;
  const before = reference.points.findLast((point) => point.position <= position && point.values.has(key));
  const values = { wanted: before?.values.get(key) ?? [], got: first.values.get(key) ?? [], allowed: 0 };
  return { ...values, at: { axis: dialect.axis, position }, repeatsBeginning: false };
}

/** The steps at which the restart printed the series, or should have. */
function stepsWith({ key, alignment, reference, expectation, run }: Compared): Step[] {
  const shape = reference.series.get(key)?.shape;
  const steps = [...alignment.points].map(([index, got]) => ({ index, got, wanted: reference.points[index] as Point }));
  return steps.filter(({ got, wanted }, turn) => {
    if (!wanted.values.has(key) || got.values.has(key)) return wanted.values.has(key);
    if (!expectation.regular.has(key) || (run.wasKilled && turn === steps.length - 1)) return false;
    if (turn > 0) return true;
    // The save may have fallen between two lines of this step, and some values need a step before them.
    const printedItsLine = [...got.values.keys()].some((other) => reference.series.get(other)?.shape === shape);
    return printedItsLine && Boolean(reference.points[0]?.values.has(key));
  });
}

function agreesAt({ index, got, wanted }: Step, turn: number, parted: number, compared: Compared): boolean {
  const { key, dialect, reference, expectation, run, alignment, trait } = compared;
  const values = got.values.get(key);
  if (!values) return false;
  // The recorded run was held at its saves, and may be the odd one out.
  const second = trait.noise && expectation.second?.curves[expectation.dialect.indexOf(dialect)]?.points[index];
  const candidates = [wanted, second?.position === wanted.position && trait.isSeeded ? second : undefined];
  // A bar that drops frames shows a neighbouring step's numbers.
  if (dialect.source === BARS && (turn === 0 || !alignment.points.has(index - 1) || !alignment.points.has(index + 1)))
    candidates.push(reference.points[index - 1], reference.points[index + 1]);
  const isCut = (wasKilled = false, next?: Point) => wasKilled && !next?.values.size;
  // Where either run began or was killed within this step, it has only some ranks' lines.
  const mayBePart = turn === 0 || isCut(run.wasKilled, alignment.points.get(index + 1));
  const isReferenceCut = isCut(expectation.reference.wasKilled, reference.points[index + 1]);
  const agrees = (theirs: number[]) =>
    matches(values, theirs, mayBePart, parted + turn, compared) ||
    (isReferenceCut && matches(theirs, values, true, parted + turn, compared));
  return candidates.some((point) => point?.values.has(key) && agrees(point.values.get(key) as number[]));
}

/** Ranks print in any order, so the values are compared in rising order. */
function matches(got: number[], wanted: number[], mayBePart: boolean, turn: number, { trait, expectation }: Compared) {
  // Noise that was seen elsewhere may be too small to have shown in this series, and still tip its last digit.
  const { isNoisy, scale, comparison } = expectation;
  const digits = trait.moves && (isNoisy || scale.noisiest > 0 || scale.savesJitter) ? 1.5 : 0;
  const allowed = (at: number) =>
    Math.max(allowanceOf(trait, at, comparison, turn), digits * lastDigitOf(at, trait.precision));
  const isClose = (value: number, other: number) => distance(value, other) <= allowed(other);
  const expected = rising(wanted);
  if (got.length === wanted.length) return rising(got).every((value, at) => isClose(value, expected[at] as number));
  const isAmongWanted = got.every((value) => wanted.some((other) => isClose(value, other)));
  const lacksNone = got.length > wanted.length && wanted.every((other) => got.some((value) => isClose(value, other)));
  return isAmongWanted && (lacksNone || (mayBePart && got.length < wanted.length));
}

/** A noisy value strays now and then. A fault lasts. */
function isChance(differing: Step[], steps: Step[], { key, trait, expectation }: Compared): boolean {
  if (differing.length === 0) return true;
  if (!differing.every(({ got }) => got.values.get(key)?.every(Number.isFinite))) return false;
  if (trait.noise) return differing.length < Math.min(2, steps.length);
  return expectation.isNoisy && 2 * differing.length < steps.length;
}

/** Whether the save fell between two of the series' lines, so that the first one after it may cover fewer steps. */
function mayBeAveraged({ index }: Step, { key, trait, dialect, reference, alignment, kill, expectation }: Compared) {
  if (isNamedAsEvaluation(trait.series)) return false;
  const previous = reference.points.slice(0, index).findLastIndex(({ values }) => values.has(key));
  if (previous < alignment.pickUp - 1) return true;
  const gap = (reference.points[index]?.position ?? 0) - (reference.points[index - 1]?.position ?? 0);
  const tellsOfEachStep =
    dialect.source !== BARS && (dialect.axis === "step" || dialect.axis === "epoch and step") && gap <= 1;
  const isPrimary = dialect === expectation.dialect[0];
  return !tellsOfEachStep && !(isPrimary && kill.betweenLines === false);
}

function compareClosing(compared: Compared): Answer | undefined {
  const { key, trait, curve, reference, run, expectation } = compared;
  const got = curve.closing.get(key);
  const wanted = reference.closing.get(key) ?? [];
  const isEvaluation = isNamedAsEvaluation(trait.series);
  // A restart that had nothing left to do need say nothing.
  const mayLackIt = curve.points.length === 0 || run.wasKilled || !isEvaluation;
  if ((!got && mayLackIt) || expectation.reference.wasKilled) return undefined;
  const isUnmeasured = !trait.isMeasured && String(got) !== String(wanted);
  if (got && matches(got, wanted, false, Infinity, compared))
    return { is: "same", isLearned: isEvaluation && !trait.noise, isUnmeasured };
  const allowed = allowanceOf(trait, wanted[0] ?? 0, expectation.comparison);
  const values = { wanted, got: got ?? [], allowed, repeatsBeginning: false };
  return differsIn(compared, values);
}

function different(step: Step, steps: Step[], compared: Compared): Answer {
  const { key, trait, dialect, reference, expectation, alignment } = compared;
  const course = reference.points.flatMap(({ values }) => (values.has(key) ? [values.get(key) as number[]] : []));
  const repeats = ({ got }: Step, turn: number) =>
    matches(got.values.get(key) ?? [], course[turn] ?? [], false, turn, compared);
  const [wanted = [], got = []] = [step.wanted.values.get(key), step.got.values.get(key)];
  const [initial = 0, expected = 0, value = 0] = [course[0]?.[0], wanted[0], got[0]];
  const gap = distance(value, expected);
  return differsIn(compared, {
    at: { axis: dialect.axis, position: step.wanted.position },
    wanted,
    got,
    allowed: allowanceOf(trait, expected, expectation.comparison, steps.indexOf(step)),
    repeatsBeginning: alignment.pickUp > 0 && steps.every(repeats),
    isAsUntrained: trait.isLearned && gap > 3 * distance(value, initial) && 2 * gap > rangeOf(course.flat()),
  });
}

type Difference = Omit<MetricDiffers, "kind" | "subject" | "key" | "series">;

function differsIn({ key, trait: { series } }: Compared, difference: Difference): Answer {
  return { is: "different", problem: { kind: "diverged", subject: "metric", key, series, ...difference } };
}
