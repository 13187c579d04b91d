import type { Trace } from "../../history/trace.ts";
import { distance, largest, lastDigitOf, paired, samplesOf } from "../series/samples.ts";
import type { Trait } from "../series/traits.ts";
import { type SampleOrder, sampleOrderOf } from "./sample-order.ts";
import { gapBetween, sharesOf, TRAINED } from "./totals.ts";

/** What two undisturbed runs with different numbers of ranks agree on. Only that can be asked of a resume across sizes. */
export interface Invariants {
  hasSameSteps: boolean;
  /** A series that they agree on has its slack, and any other is left out. */
  traits: Map<string, Trait>;
  /** The difference in the weights that the order of summing explains, as a share of their size. */
  slackOfWeights?: number;
  isProbed: boolean;
  sampleOrder?: SampleOrder;
}

/** A larger share than this does not come from the order of summing. */
const MOST_FROM_SUMMING = 1e-3;
const LEAST_SLACK = 1e-5;
const MARGIN = 10;

export function invariantsOf(reference: Trace, resized: Trace, traits: Map<string, Trait>): Invariants {
  const stepsOf = ({ curves }: Trace) => String(curves[0]?.points.map(({ position }) => position));
  const hasSameSteps = stepsOf(reference) === stepsOf(resized);
  const updates = reference.inside.updates.get(0) ?? [];
  const isProbed = [reference, resized].every(({ inside }) =>
    inside.updates.get(0)?.[0]?.values.some(({ totals }) => totals),
  );
  const gapAt = (index: number) =>
    gapBetween(sharesOf(reference.inside, index, TRAINED), sharesOf(resized.inside, index, TRAINED));
  const gap = isProbed && hasSameSteps ? largest([...updates.keys()].map(gapAt)) : Infinity;
  const slackOfWeights = gap <= MOST_FROM_SUMMING ? Math.max(MARGIN * gap, LEAST_SLACK) : undefined;
  const slack = slackOfSeries(reference, resized, traits, !isProbed || slackOfWeights !== undefined);
  return {
    hasSameSteps,
    traits: new Map(
      [...traits].map(([key, trait]): [string, Trait] => [
        key,
        hasSameSteps && slack.has(key)
          ? { ...trait, slack: slack.get(key) }
          : { ...trait, leftOut: trait.leftOut ?? "size" },
      ]),
    ),
    slackOfWeights,
    isProbed,
    sampleOrder: sampleOrderOf(reference.inside, resized.inside),
  };
}

/** A learned value that agrees while the weights do not does so by chance. */
export function slackOfSeries(reference: Trace, resized: Trace, traits: Map<string, Trait>, learnsAlike: boolean) {
  const others = samplesOf(resized);
  const slack = new Map<string, number>();
  for (const [key, samples] of samplesOf(reference)) {
    const trait = traits.get(key);
    const pairs = paired(samples, others.get(key));
    if (!trait || trait.leftOut || pairs.length < samples.length || (trait.isLearned && !learnsAlike)) continue;
    const size = largest(samples.map(({ value }) => Math.abs(value)).filter(Number.isFinite));
    const rounding = 1.5 * lastDigitOf(size, trait.precision);
    const gap = largest(pairs.map(([one, other]) => distance(one, other)));
    if (gap > Math.max(MOST_FROM_SUMMING * size, rounding)) continue;
    slack.set(key, Math.max(rounding, LEAST_SLACK * size, gap > rounding ? MARGIN * gap : 0));
  }
  return slack;
}
