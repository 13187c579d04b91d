// Which part of its state a restart lacked, as opposed to the parts that this then spoiled.
import { groupBy } from "../../base/group-by.ts";
import type { Fingerprint, Update } from "../../history/inside.ts";
import type { Part } from "../../model/parts.ts";
import { MOST_FROM_ROUNDING } from "../noise.ts";
import { counterpartOf, gapOf, pairsOf, shareOf } from "./gap.ts";
import { differs } from "./noise.ts";
import { isLearned, type Overlap } from "./overlap.ts";

export interface Lost {
  part: Part;
  keys: string[];
  how:
    | "different"
    | "empty"
    | "retyped"
    | "as at the start"
    | "of another update"
    | "swapped"
    | "of another rank"
    | "dropped"
    | "repeated"
    | "skipped"
    | "reordered";
  /** Whose values it has instead, if they are `swapped` or `of another rank`. */
  instead?: string;
  /** How many tensors each key has, if they all have as many. */
  tensors?: number;
  rank?: number;
  /** Given where hosts train apart from each other. */
  host?: string;
  /** Its loss is a fault whatever follows. Any other may be harmless, and takes an effect to show. */
  isCertain?: boolean;
  /** Only training that goes on to the last bit shows that its loss is harmless. */
  isLikely?: boolean;
}

/** The root cause first. */
export function lostIn(overlap: Overlap): Lost[] {
  if (!overlap.isPlaced) return certain(lostAtStart("weights", overlap, ({ role }) => role === "trained"));
  const data = lostData(overlap);
  const random = lostRandom(overlap, data.length > 0);
  // A loader that draws its order from a lost generator is not at fault, but one that is out of place draws anew.
  const isDataFirst = data[0] !== undefined && data[0].how !== "different" && random[0]?.how !== "as at the start";
  const inputs = isDataFirst ? data : [...random, ...data];
  const [first] = overlap.run;
  // After a window's first batch, buffers are no longer as they were loaded, and follow its inputs and its rounding.
  const isComputed = ({ role }: Fingerprint) => role === "buffers" && (first?.batches.length ?? 0) > 1;
  const isSpoiled = (value: Fingerprint) =>
    isComputed(value) &&
    (inputs.length > 0 || pairsOf([value], first?.values).every((pair) => shareOf(...pair) < 1e-4));
  const isFrozen = (value: Fingerprint) => !value.role && !isLearned(value, overlap.reference);
  const weights = [
    ...certain(lostAtStart("weights", overlap, (value) => !isFrozen(value) && !isSpoiled(value))),
    ...likely(lostAtStart("weights", overlap, isFrozen)),
  ];
  const lost = [
    ...weights,
    ...certain(lostAtStart("optimizer", overlap)),
    ...lostSchedule(overlap),
    ...likely(lostAtStart("other", overlap, ({ role }) => role === "scaler")),
    ...(hasOtherInputs(overlap) ? likely(inputs) : inputs),
    // Other weights or random numbers give other gradients too.
    ...(inputs.length + weights.length > 0 ? [] : likely(droppedGradients(overlap))),
  ];
  return lost.length > 0 ? lost : lostNumbers(overlap);
}

const certain = (lost: Lost[]) => lost.map((each) => ({ ...each, isCertain: true }));
const likely = (lost: Lost[]) => lost.map((each) => ({ ...each, isLikely: true }));

/** The same weights, batch and random numbers give the same gradients, but for rounding. */
function hasOtherInputs({ reference, run: [first], start }: Overlap): boolean {
  const wanted = reference[start];
  const gradients = pairsOf(wanted?.values, first?.values).filter(([{ role }]) => role === "gradients");
  const [batch, own] = [wanted, first].map((update) => update?.batches.at(-1));
  return (batch && own && batch !== own) || gradients.some((pair) => shareOf(...pair) > MOST_FROM_ROUNDING);
}

/** Loading does no arithmetic, so noise and the tolerance excuse nothing here. A rate may be worked out anew. */
export function differsAtSeam(wanted: Fingerprint, got: Fingerprint): boolean {
  const isOther = (field: "whole" | "layout") => Boolean(wanted[field] && got[field] && wanted[field] !== got[field]);
  const slack = wanted.kind === "float" ? 1e-9 * wanted.size : 0;
  return gapOf(wanted, got) > slack || isOther("whole") || isOther("layout");
}

/** Most lost state leaves the number of steps alone. A count that ends the run does not, nor do weights out of step. */
export const bearsOnSteps = ({ part, how }: Lost): boolean =>
  (part === "other" && how !== "dropped") || how === "of another update";

/** Loop indexes differ harmlessly. So a plain variable is no suspect in a restart that is wrong from its first update. */
function lostNumbers(overlap: Overlap): Lost[] {
  const isAttribute = ({ name }: Fingerprint) => name.includes(".");
  return lostAtStart("other", overlap, (value) => !value.role && (isAttribute(value) || overlap.parting > 1));
}

function lostAtStart(part: Part, overlap: Overlap, counts = (_value: Fingerprint) => true): Lost[] {
  const { reference, run, start, scale } = overlap;
  const wanted = reference[start]?.values ?? [];
  const got = run[0]?.values ?? [];
  const howOf = (value: Fingerprint): Lost["how"] | undefined => {
    const other = counterpartOf(value, got);
    if (!other) return part === "optimizer" ? "empty" : value.role === "trained" ? "different" : undefined;
    if (!differsAtSeam(value, other)) return undefined;
    if (value.layout && other.layout && value.layout !== other.layout) return "retyped";
    if (value.digest === other.digest) return "different";
    if (counterpartOf(value, reference[0]?.values)?.digest === other.digest) return "as at the start";
    if (swappedFor(value, other, wanted)) return "swapped";
    const isAsIn = ({ values }: Update) => counterpartOf(value, values)?.digest === other.digest;
    // Other parts repeat their values, or go by a count that is itself off.
    return value.role === "trained" && reference.some(isAsIn) ? "of another update" : "different";
  };
  const byHow = groupBy(
    wanted.filter((value) => value.part === part && counts(value) && !scale.comparison.ignore.includes(value.name)),
    howOf,
  );
  return [...byHow].flatMap(([how, values]): Lost[] => {
    const telling = values.find(({ marks }) => marks?.length) ?? values[0];
    if (!how || !telling) return [];
    const other = counterpartOf(telling, got);
    return [
      {
        part,
        how,
        keys: values.map(({ name }) => name),
        instead: other && swappedFor(telling, other, wanted),
        tensors: values.every(({ count }) => count === telling.count) ? telling.count : undefined,
      },
    ];
  });
}

function swappedFor(value: Fingerprint, got: Fingerprint, wanted: Fingerprint[]): string | undefined {
  const [mark] = got.marks ?? [];
  const isSource = (other: Fingerprint) => other !== value && other.part === "weights" && other.marks?.[0] === mark;
  return mark && value.role === "trained" ? wanted.find(isSource)?.name : undefined;
}

/** A scheduler with other counts is harmless only if the rate is seen to follow its course all the same. */
function lostSchedule(overlap: Overlap): Lost[] {
  const { reference, run, start, scale } = overlap;
  const pairsAt = (turn: number) => pairsOf(reference[start + turn]?.values, run[turn]?.values);
  const wrongRatesAt = (turn: number) =>
    pairsAt(turn).filter(
      ([a, b]) => a.role === "rate" && differsAtSeam(a, b) && !scale.comparison.ignore.includes(a.name),
    );
  const turn = run.findIndex((_, each) => wrongRatesAt(each).length > 0);
  const ratesOf = ({ values }: Update) => values.flatMap(({ role, digest }) => (role === "rate" ? digest : []));
  const later = reference.slice(Math.min(start, reference.length >> 1)).map(ratesOf);
  const hasCourse = new Set(later.filter(({ length }) => length > 0).map(String)).size > 1;
  if (turn < 0 && hasCourse) return [];
  const atStart = certain(lostAtStart("schedule", overlap));
  // A rate that follows the loss is spoiled by weights that differ at all.
  const isSpoiled = pairsAt(turn).some(([a, b]) => a.role === "trained" && gapOf(a, b) > 0);
  if (turn < 0 || atStart.length > 0 || isSpoiled) return atStart;
  // A rate that is right at first and then goes wrong may be steered by a count, as of patience.
  const keys = wrongRatesAt(turn).map(([{ name }]) => name);
  return [...lostNumbers(overlap), ...certain([{ part: "schedule", how: "different", keys }])];
}

/** A generator that training does not draw from may be in any state. */
function lostRandom(overlap: Overlap, areBatchesWrong: boolean): Lost[] {
  const { reference, start } = overlap;
  const statesOf = (value: Fingerprint) =>
    new Set(reference.flatMap(({ values }) => counterpartOf(value, values)?.digest ?? []));
  // Optimizers that take turns, as a GAN's do, each make an update from one round of draws.
  const optimizers = reference[start]?.values.filter(({ role }) => role === "rate").length || 1;
  const rounds = reference.filter(({ values }) => values.some(({ part }) => part === "random")).length / optimizers;
  const isUsed = (value: Fingerprint) => statesOf(value).size > (areBatchesWrong ? 1 : Math.max(1, rounds / 2));
  return lostAtStart("random", overlap, isUsed);
}

function lostData({ reference, run, start, parting }: Overlap): Lost[] {
  // A restart from inside an accumulation window has only the window's last batches.
  const index = run.slice(0, Math.max(1, parting)).findIndex(({ batches }, each) => {
    const wanted = reference[start + each]?.batches ?? [];
    return batches.length > 0 && wanted.length > 0 && wanted.at(-1) !== batches.at(-1);
  });
  if (index < 0) return [];
  const batchesOf = (updates: Update[]) => updates.flatMap(({ batches }) => batches);
  const earlier = batchesOf(reference.slice(0, start + index));
  const later = batchesOf(reference.slice(start + index));
  return [{ part: "data", keys: [], how: howBatchesDiffer(batchesOf(run.slice(index)), earlier, later) }];
}

/** In a later epoch every batch has come before, so it takes two in a row to say where they are from. */
function howBatchesDiffer(got: string[], earlier: string[], later: string[]): Lost["how"] {
  const opening = got.slice(0, 2).join();
  if (earlier.join().includes(opening)) return "repeated";
  if (later.join().includes(opening)) return "skipped";
  const known = new Set([...earlier, ...later]);
  return got.every((batch) => known.has(batch)) ? "reordered" : "different";
}

function droppedGradients(overlap: Overlap): Lost[] {
  const { reference, run, start, scale } = overlap;
  const [got = [], wanted = []] = [run[0]?.batches, reference[start]?.batches];
  if (got.length === 0 || got.length >= wanted.length || got.at(-1) !== wanted.at(-1)) return [];
  // Gradients are worked out and not loaded, so they have noise even at the seam.
  const isFarOff = (value: Fingerprint) =>
    pairsOf([value], run[0]?.values).some((pair) => shareOf(...pair) > MOST_FROM_ROUNDING && differs(pair, scale, 0));
  const differing = lostAtStart("other", overlap, (value) => value.role === "gradients" && isFarOff(value));
  return differing.map(({ part, keys }) => ({ part, keys, how: "dropped" }));
}
