// Compares two files key by key. Saves and artifacts share this.
import { patternOf } from "../../base/names.ts";
import type { Fingerprint } from "../../history/inside.ts";
import { type Answer, type Answered, type Reason, type Resume, unknown } from "../evidence/answer.ts";
import { isNamedAsGauge } from "../names.ts";
import { MOST_FROM_ROUNDING } from "../noise.ts";
import { isTimestamp } from "../series/clocks.ts";
import { counterpartOf, gapOf, shareOf } from "./gap.ts";
import { MARGIN, ROUNDING, savedKey, toleratedIn } from "./noise.ts";

export interface WrongKey {
  value: Fingerprint;
  share: number;
  isMissing?: boolean;
  isUnmeasured?: boolean;
}

export interface KeysCompared {
  wrong: WrongKey[];
  leftOut: Answer[];
  /** How the file agrees, if it has a tensor or a float that does. */
  same?: Answer;
}

type Files = { path: string; wanted: Fingerprint[]; got: Fingerprint[] };

type Outcome = "same" | "roughly" | "unsteady" | Omit<WrongKey, "value"> | Reason;

/** Whole numbers and text only explain a finding: resume counters and paths differ harmlessly. */
export const isTelling = ({ value }: WrongKey): boolean => value.kind !== "whole";

export function compareKeys({ path, wanted, got }: Files, resume: Resume, earlier: Answered[]): KeysCompared {
  const { ignore } = resume.expectation.comparison;
  const newNames = new Set(got.flatMap((value) => (counterpartOf(value, wanted) ? [] : patternOf(value.name))));
  // A log in a save has the printed values, and a mean or a clock among those is no different here.
  const excused = earlier.flatMap(({ series, ...answer }) =>
    series && (answer.is === "unknown" || (answer.is === "same" && answer.isMean)) ? series.name : [],
  );
  const outcomeOf = (value: Fingerprint): Outcome => {
    const other = counterpartOf(value, got);
    const noise = resume.expectation.scale.saved.get(savedKey(path, value.name));
    if (ignore.some((name) => name === path || `${value.name}.`.startsWith(`${name}.`))) return "ignored";
    if (noise === Infinity) return "unsteady";
    if (!other && newNames.has(patternOf(value.name))) return "another name";
    const isLog = value.kind === "logged" || (value.kind === "float" && (value.count ?? 1) > 1);
    if (isLog && (other?.count ?? 0) > (value.count ?? 0)) return "a longer log";
    if (value.kind === "logged" && excused.includes(value.name.split(".").at(-1) ?? "")) return "a mean";
    const isShort = (other?.count ?? 0) < (value.count ?? 0);
    if (!other || (isShort && !noise && !resume.apart))
      return { share: 1, isMissing: true, isUnmeasured: noise === undefined };
    return resume.apart ?? compareValue(value, other, noise, resume);
  };

  // A float that is whole may be written without its point.
  const asFloat = (value: Fingerprint) =>
    value.kind === "whole" && counterpartOf(value, got)?.kind === "float"
      ? { ...value, kind: "float" as const }
      : value;
  const outcomes = wanted.map(asFloat).map((value) => ({ value, outcome: outcomeOf(value) }));
  const numbers = outcomes.filter(({ value }) => value.kind !== "whole");
  const isAgreement = (outcome: Outcome) => outcome === "same" || outcome === "roughly";
  const agreeing = numbers.filter(({ outcome }) => isAgreement(outcome));
  const isUnmeasured = agreeing.some(({ outcome }) => outcome === "roughly");
  const isLearned = agreeing.some(({ value }) => value.kind === "tensor");
  return {
    wrong: outcomes.flatMap(({ value, outcome }) => (typeof outcome === "object" ? { value, ...outcome } : [])),
    leftOut: numbers.flatMap(({ value: { name }, outcome }) =>
      typeof outcome === "object" || isAgreement(outcome) ? [] : unknown(outcome, { path, name }),
    ),
    same: agreeing.length > 0 ? { is: "same", path, isLearned, isExact: !isUnmeasured, isUnmeasured } : undefined,
  };
}

/** `noise` is the gap between two runs from one state, if there were two. */
function compareValue(wanted: Fingerprint, got: Fingerprint, noise: number | undefined, resume: Resume): Outcome {
  const { scale, isNoisy, reference } = resume.expectation;
  const { kind, size } = wanted;
  const gap = gapOf(wanted, got);
  const wrong = { share: shareOf(wanted, got), isUnmeasured: noise === undefined };
  if (kind === "tensor") {
    const isWithin = gap <= Math.max(toleratedIn(wanted, scale), MARGIN * (noise ?? 0));
    if (isWithin) return (noise ?? 0) > MOST_FROM_ROUNDING * size ? "unsteady" : "same";
    const mayBeNoise = noise === undefined && !scale.isExact;
    return mayBeNoise && gap <= UNSEEN_NOISE * size ? "roughly" : { ...wrong, isUnmeasured: mayBeNoise };
  }
  // What two runs from one state disagree on is a time, a path or the like. But a score jitters as the weights do.
  const isFloat = kind === "float" || kind === "logged";
  const jitters = isNoisy || scale.noisiest > 0;
  if (noise && (!isFloat || noise > (jitters ? UNSEEN_NOISE : 10 * ROUNDING) * size)) return "unsteady";
  // The size of a list grows with its length, and must not hide a change in one of its floats.
  const rounding = ROUNDING / Math.sqrt((kind === "float" && wanted.count) || 1);
  const slack = !isFloat || size === 0 ? 0 : jitters || noise ? MARGIN * UNSEEN_NOISE : rounding;
  if (gap <= Math.max(slack * size, isFloat ? toleratedIn(wanted, scale) : 0)) return "same";
  const at = reference.curves[0]?.points.at(-1)?.at ?? 0;
  const isClock = isNamedAsGauge(wanted) || isTimestamp([{ position: 0, at, value: size }]);
  return isFloat && noise === undefined && isClock ? "clock" : wrong;
}

/** The share by which tensors may differ in two runs that print the same rounded values. */
const UNSEEN_NOISE = 1e-3;
