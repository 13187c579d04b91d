// A mean over the time since the restart differs at every step, and rightly. It is known by its arithmetic.
import { epochOf, stepOf } from "../../history/reader/axis.ts";
import type { Point } from "../../history/reader/curve.ts";
import type { Pairing } from "./align.ts";
import { distance, lastDigitOf, type Precision } from "./samples.ts";

/** One step of a restart beside the reference's. */
export interface Step {
  index: number;
  got: Point;
  wanted: Point;
}

const MOST_STARTS_TRIED = 200;

const valueIn = (point: Point | undefined, key: string) => point?.values.get(key)?.[0] ?? Number.NaN;

/** Whether it smooths another series: it begins at that one's first value, and never leaves the range of its values so far. */
export function smoothsAnother(key: string, steps: Step[], reference: Point[], precision: Precision): boolean {
  const smooths = (points: Point[], source: string) => {
    let least = Infinity;
    let most = -Infinity;
    let isExtreme = true;
    const staysInside = points.every((point) => {
      least = Math.min(least, valueIn(point, source));
      most = Math.max(most, valueIn(point, source));
      const value = valueIn(point, key);
      const slack = lastDigitOf(value, precision);
      isExtreme &&= distance(value, least) <= slack || distance(value, most) <= slack;
      return value >= least - slack && value <= most + slack;
    });
    return { staysInside, isExtreme };
  };
  const restarted = steps.map(({ got }) => got);
  return [...(restarted[0]?.values.keys() ?? [])].some((source) => {
    const agrees = steps.every(({ got, wanted }) => valueIn(got, source) === valueIn(wanted, source));
    if (source === key || !agrees || !smooths(restarted, source).staysInside) return false;
    // The best value so far also stays inside, and forgetting that one is a fault.
    const undisturbed = smooths(reference, source);
    return undisturbed.staysInside && !undisturbed.isExtreme;
  });
}

/** Whether the reference's mean since its beginning, and the restart's since the save, are sums of the same steps. */
export function sumsTheSameSteps(key: string, steps: Step[], { reference, dialect }: Pairing, precision: Precision) {
  const { axis } = dialect;
  const [first] = steps;
  if (!first || (axis !== "step" && axis !== "epoch and step")) return false;
  // A count that goes on from twice where it stopped has the arithmetic of a mean of evenly rising values.
  if (risesEvenly(key, steps, precision)) return false;
  const inEpoch = ({ position }: Point) => axis === "step" || epochOf(position) === epochOf(first.wanted.position);
  const agreeLater = steps.every(({ got, wanted }) => inEpoch(wanted) || valueIn(got, key) === valueIn(wanted, key));
  const before = reference.points.slice(0, first.index).findLast((point) => point.values.has(key) && inEpoch(point));

  // The first step may be counted as 0 or as 1.
  const fits = (countOffset: number, dividesByAll: boolean) => {
    const countOf = ({ position }: Point) => stepOf(position) + countOffset;
    const earliest = before ? countOf(before) : 1;
    const length = Math.min(MOST_STARTS_TRIED, countOf(first.wanted) - earliest);
    const starts = Array.from({ length }, (_, turn) => earliest + turn);
    return starts.some((start) => {
      const sumsBefore = steps
        .filter(({ wanted }) => inEpoch(wanted))
        .map(({ got, wanted }) => {
          const covered = dividesByAll ? countOf(wanted) : countOf(wanted) - start;
          return countOf(wanted) * valueIn(wanted, key) - covered * valueIn(got, key);
        });
      if (before && start === earliest) sumsBefore.push(start * valueIn(before, key));
      const size = Math.abs(valueIn(first.wanted, key));
      const slack = 2 * countOf((steps.at(-1) as Step).wanted) * Math.max(lastDigitOf(size, precision), 1e-7 * size);
      const isTelling = sumsBefore.length > 2 || (sumsBefore.length > 1 && slack < 1e-3 * size);
      const areEqual = sumsBefore.every((sum) => distance(sum, sumsBefore[0] as number) <= slack);
      return isTelling && slack < 0.05 * size && areEqual;
    });
  };
  return agreeLater && [0, 1].some((countOffset) => fits(countOffset, false) || fits(countOffset, true));
}

function risesEvenly(key: string, steps: Step[], precision: Precision): boolean {
  const line = steps.map(({ wanted }) => ({ step: stepOf(wanted.position), value: valueIn(wanted, key) }));
  const [first] = line;
  const last = line.at(-1);
  if (!first || !last || line.length < 3) return false;
  const slope = (last.value - first.value) / (last.step - first.step);
  const slack = lastDigitOf(last.value, precision);
  // Any curve looks straight where it moves by only a few digits.
  const moves = Math.abs(last.value - first.value) > 1000 * slack;
  const offLine = ({ step, value }: typeof first) => distance(value, first.value + slope * (step - first.step));
  return line.every((point) => offLine(point) <= (moves ? slack : 1e-9 * Math.abs(slope)));
}

/** Whether it merely numbers the lines of this process: 1, 2, 3 in the reference, and again in the restart. */
export function countsOwnLines(key: string, steps: Step[], reference: Point[]): boolean {
  const first = valueIn(reference[0], key);
  const counts = (points: Point[]) => points.every((point, index) => valueIn(point, key) === first + index);
  return (first === 0 || first === 1) && counts(reference) && counts(steps.map(({ got }) => got));
}
