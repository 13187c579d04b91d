// Whether a resume at another size trains on each sample as often as it should.
import type { Inside } from "../../history/inside.ts";
import type { SamplesDiffer } from "../problem.ts";

/** The samples of all ranks, for each update. */
type Consumption = string[][];

export interface SampleOrder {
  reference: Consumption;
  /** The numbers of samples after which a run has had the same ones, whatever its size. The end of an epoch is one. */
  marks: number[];
}

function consumptionOf({ updates }: Inside): Consumption {
  const ranks = [...updates.values()];
  return (ranks[0] ?? []).map((_, index) => ranks.flatMap((own) => own[index]?.samples ?? []));
}

/** How many samples have been had after each update. */
function boundariesOf(consumption: Consumption): number[] {
  let count = 0;
  return consumption.map(({ length }) => {
    count += length;
    return count;
  });
}

/** How many uses of a sample one has that the other lacks. */
function surplusOf(one: string[], other: string[]): number {
  const counts = new Map<string, number>();
  for (const sample of one) counts.set(sample, (counts.get(sample) ?? 0) + 1);
  for (const sample of other) counts.set(sample, (counts.get(sample) ?? 0) - 1);
  return [...counts.values()].reduce((sum, count) => sum + Math.max(0, count), 0);
}

const MOST_MARKS = 64;

/** Nothing, if the undisturbed runs never have had the same samples, as under random augmentation. */
export function sampleOrderOf(referenceRun: Inside, resizedRun: Inside): SampleOrder | undefined {
  const reference = consumptionOf(referenceRun);
  const resized = consumptionOf(resizedRun);
  const own = boundariesOf(reference).filter((count) => count > 0);
  const others = new Set(boundariesOf(resized));
  const common = own.filter((count) => others.has(count)).slice(-MOST_MARKS);
  const wanted = reference.flat();
  const got = resized.flat();
  const agreed = common.filter((count) => surplusOf(wanted.slice(0, count), got.slice(0, count)) === 0);
  if (agreed.length === 0) return undefined;
  // Where they agree at every chance, and there are several, the order is the same at any size.
  const isSameOrder = agreed.length === common.length && agreed.length > 2 && agreed.length > own.length / 4;
  return { reference, marks: isSameOrder ? own : agreed };
}

/** The restart picked up at the reference's update `start`. It is judged at the last mark that it comes to. */
export function compareSamples(run: Inside, start: number, { reference, marks }: SampleOrder) {
  const before = reference.slice(0, start);
  const whole = [...before, ...consumptionOf(run)];
  const reached = new Set(boundariesOf(whole).slice(start));
  const mark = marks.findLast((count) => reached.has(count) && count > before.flat().length);
  if (mark === undefined) return undefined;
  const count = surplusOf(whole.flat().slice(0, mark), reference.flat().slice(0, mark));
  return count > 0 ? ({ kind: "diverged", subject: "samples", count, among: mark } satisfies SamplesDiffer) : "same";
}

/** By the nearest update at which the reference had one of the restart's first samples, other than its own. */
export function directionOf(run: Inside, start: number, { reference }: SampleOrder) {
  const [first = []] = consumptionOf(run);
  const astray = new Set(first.filter((sample) => !reference[start]?.includes(sample)));
  const holders = [...reference.keys()].filter((index) => reference[index]?.some((sample) => astray.has(sample)));
  const [nearest] = holders.sort((a, b) => Math.abs(a - start) - Math.abs(b - start));
  if (nearest === undefined) return "different";
  return nearest < start ? "repeated" : "skipped";
}
