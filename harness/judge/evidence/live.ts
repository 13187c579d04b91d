// Does it train on alike? The weights and the batches at each update after the seam.
import { MOST_FROM_ROUNDING } from "../noise.ts";
import { gapOf, pairsOf, shareOf } from "../state/gap.ts";
import type { Overlap } from "../state/overlap.ts";
import { STATE_DIFFERS, type StateSource, unknown } from "./answer.ts";

export const compareLive: StateSource = ({ overlaps: all, apart, expectation: { comparison, scale } }, earlier) => {
  const overlaps = all.filter(({ isPlaced }) => isPlaced);
  const [first] = overlaps;
  if (!first || apart === "allowed" || comparison.metrics) return [];
  const lost = earlier.flatMap((answer) => answer.lost ?? []);
  const parted = overlaps.find(({ parting, run }) => parting < run.length);
  const steps = Array.from({ length: first.parting }, (_, turn) => first.start + turn);

  if (parted) {
    const { wrong, parting, start } = parted;
    const keys = wrong[parting]?.map(([{ name }]) => name) ?? [];
    const share = wrong.flat().reduce((most, pair) => Math.max(most, shareOf(...pair)), 0);
    const problem = { kind: "diverged", subject: "weights", keys, after: start + parting, share } as const;
    const isUnmeasured = !scale.live;
    if (!isUnmeasured || lost.some(({ part, isLikely }) => part !== "other" || isLikely))
      return [{ is: "different", problem, isUnmeasured }];
    return beginsAsRounding(parted)
      ? [{ is: "same", isLearned: false, steps, isUnmeasured }]
      : [unknown("may be noise", { stopsPass: true, isUnmeasured })];
  }

  const isExact = overlaps.every(isSameToTheBit);
  // The first update's weights are the seam's, so it takes its gradients or a second update to show what a loss does.
  const isShownHarmless = isExact && overlaps.every((each) => each.run.length > 1 || hasSameGradients(each));
  if (lost.some(({ isLikely }) => isLikely) && !isShownHarmless) return [STATE_DIFFERS];
  return [{ is: "same", isLearned: false, isExact: isExact && (isShownHarmless || lost.length === 0), steps }];
};

/** Whether the first gap is tiny beside what that update changed. */
function beginsAsRounding({ reference, start, wrong, parting }: Overlap): boolean {
  return (wrong[parting] ?? []).every(([wanted, got]) =>
    pairsOf([wanted], reference[start + parting - 1]?.values).every(
      ([, before]) => gapOf(wanted, got) <= MOST_FROM_ROUNDING * gapOf(wanted, before),
    ),
  );
}

function hasSameGradients({ reference, run, start }: Overlap): boolean {
  const pairs = pairsOf(reference[start]?.values, run[0]?.values);
  return pairs.some(([a, b]) => a.role === "gradients" && gapOf(a, b) === 0);
}

function isSameToTheBit({ reference, run, start }: Overlap): boolean {
  return run.every(({ values, batches }, turn) => {
    const wanted = reference[start + turn];
    const pairs = pairsOf(wanted?.values, values).filter(([{ role }]) => role === "trained");
    return pairs.length > 0 && pairs.every((pair) => gapOf(...pair) === 0) && wanted?.batches.at(-1) === batches.at(-1);
  });
}
