// Did it come back under a changed command, and does the change take effect?
import { hasSteps, pointsOf, type Trace } from "../../history/trace.ts";
import type { Change } from "../changed/change.ts";
import { liveSettingsKeptBy, savedSettingsKeptBy } from "../changed/settings.ts";
import { joined } from "../job/attempts.ts";
import { placeOf } from "../problem.ts";
import { counterpartOf } from "../state/gap.ts";
import { differsAtSeam, type Lost, lostIn } from "../state/lost.ts";
import { type Overlap, overlapsOf } from "../state/overlap.ts";
import { type Answer, differences, type Resume, type Source, STATE_DIFFERS, unknown } from "./answer.ts";

export const compareChanged: Source = (resume) => {
  const { run, pairings, expectation, apart } = resume;
  const { change, reference, scale } = expectation;
  const pickUp = pairings[0]?.alignment.pickUp ?? 0;
  if (!change || pickUp === 0) return [];
  // A restart from the last save is beside that save, as one from a killed run is.
  const before = joined([{ ...change.before, wasKilled: true }]);
  const first = pointsOf(run)[0]?.position ?? Infinity;
  const oldPickUp = pointsOf(before).filter(({ position }) => position < first).length;
  const overlaps = overlapsOf(run, { reference: before, cutFrom: before, pickUp: oldPickUp }, scale);
  const kept = keptSettings(resume, change, overlaps).filter((name) => !expectation.comparison.ignore.includes(name));
  if (kept.length > 0) return differences({ kind: "diverged", subject: "settings", keys: kept });
  // The other sources compare it with the changed command's own run, from the seam on.
  if (apart !== "changed") return [];

  const ending = !change.countsAlike && endsAsBefore(resume, change) && expectation.hasFixedEnd;
  const end = placeOf(pointsOf(reference).length - 1, expectation);
  if (ending)
    return differences({ kind: "wrong-steps", how: "ended", end, at: end && { ...end, position: lastOf(run) } });
  if (overlaps.length === 0) return [unknown("changed")];
  const lost = overlaps.flatMap((overlap) => lostAtSeam(overlap, reference, change));
  const seam: Answer =
    lost.length > 0 ? { ...STATE_DIFFERS, lost } : { is: "same", isLearned: overlaps.some(({ start }) => start > 0) };
  return [seam];
};

const lastOf = (run: Trace) => pointsOf(run).at(-1)?.position ?? 0;

const endsAsBefore = ({ run, expectation }: Resume, { before }: Change) =>
  hasSteps(run) && lastOf(run) === lastOf(before) && lastOf(before) !== lastOf(expectation.reference);

/** A save may also hold the old settings only as a record, so without the probe it takes a run that goes on as the old one did. */
function keptSettings(resume: Resume, change: Change, [overlap]: Overlap[]): string[] {
  const { run, expectation } = resume;
  const { reference, traits } = expectation;
  if (overlap?.isPlaced) {
    const [own = [], after = []] = [run, reference].map(({ inside }) => inside.updates.get(0));
    return liveSettingsKeptBy(own, overlap.reference, after, overlap.start);
  }
  const learnedAt = (trace: Trace, position: number) => {
    const { values = [] } = pointsOf(trace).find((point) => point.position === position) ?? {};
    return String([...values].filter(([key]) => traits.get(key)?.isLearned));
  };
  const shared = pointsOf(run).flatMap(({ position }) => (learnedAt(change.before, position) ? position : []));
  const isAsBefore = shared.every((position) => learnedAt(run, position) === learnedAt(change.before, position));
  const wasToDiffer = shared
    .slice(1)
    .some((position) => learnedAt(reference, position) !== learnedAt(change.before, position));
  return isAsBefore && wasToDiffer ? savedSettingsKeptBy(run, change.before, reference) : [];
}

/** What was learned must be as it was saved. So must all else that the two commands agree on at that update. */
function lostAtSeam(overlap: Overlap, after: Trace, { countsAlike }: Change): Lost[] {
  const { reference, run, start } = overlap;
  const old = reference[start];
  const fresh = [...after.inside.updates.values()].find((own) => own[0]?.rank === old?.rank)?.[start];
  const isHeld = (name: string) =>
    old?.values.some((value) => {
      const other = counterpartOf(value, fresh?.values);
      const isLearned = value.kind === "tensor" && (value.part === "weights" || value.part === "optimizer");
      return value.name === name && (isLearned || (countsAlike && other && !differsAtSeam(value, other)));
    });
  const hasSameBatch = countsAlike && String(old?.batches) === String(fresh?.batches);
  return lostIn({ ...overlap, run: run.slice(0, 1) }).flatMap((lost) => {
    if (lost.part === "data") return hasSameBatch && lost.isLikely ? lost : [];
    const keys = lost.keys.filter(isHeld);
    return keys.length > 0 && (lost.isCertain || (lost.isLikely && lost.part === "random" && hasSameBatch))
      ? { ...lost, keys }
      : [];
  });
}
