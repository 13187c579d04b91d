// Of all that differs where two runs join, the losses that can be shown: by the seam, or by further restarts.
import type { Expectation } from "../../judge/expectation.ts";
import type { Lost } from "../../judge/state/lost.ts";
import { type Bundle, bundlesOf, resumeSettingsOf, tokensOf } from "./differences.ts";
import type { Saved } from "./in-saves.ts";
import type { Joined } from "./join.ts";
import { wrongTurnOf } from "./loops.ts";
import { isCertain, type Loss, loaderLossOf, lossesOf } from "./losses.ts";
import { type Outcome, type Tested, whichAreNeeded } from "./needed.ts";
import type { Repair } from "./runs.ts";

interface Restarting {
  expectation: Expectation;
  /** The one that was given nothing back. */
  restart: Outcome;
  restartWith(repairs: Repair[]): Promise<Outcome>;
}

/** What differs on one rank. */
type Differing = { joined: Joined; bundles: Bundle[] };

/** Nothing, if the two runs turn out not to have been laid beside each other at the right save. */
export async function lossesBetween(ranks: Joined[], saved: Saved, restarting: Restarting) {
  const differing = ranks.map((joined) => ({ joined, bundles: bundlesOf(joined) }));
  const all = differing.flatMap(({ bundles }) => bundles);
  const { inspection } = restarting.restart;
  const certain = new Set(all.filter((bundle) => isCertain(bundle, inspection.lost)).map(({ id }) => id));
  const doubtful = idsOf(all).filter((id) => !certain.has(id));
  const isSettled = doubtful.length === 0 && inspection.lost.every(({ part }) => part !== "data" && part !== "random");
  const tested = isSettled || all.length === 0 ? undefined : await test(doubtful, differing, restarting);
  const losses = differing.flatMap(({ joined, bundles }): Loss[] => {
    const otherRanks = ranks.flatMap((other) => (other === joined ? [] : other.saver));
    const evidence = { ...joined, saved, otherRanks, differing: bundles.flatMap(({ differences }) => differences) };
    const rank = ranks.length > 1 ? joined.saver.timeline.notes.rank : undefined;
    return bundles
      .filter(({ id }) => certain.has(id) || tested?.needed.has(id))
      .filter((bundle, _, own) => !isTakenFrom(own, bundle, joined))
      .flatMap((bundle) => lossesOf(bundle, evidence, tested?.needed.get(bundle.id)?.steersBatches ?? false))
      .map((loss) => ({ ...loss, rank }));
  });
  if (
    losses.some(({ why, differences }) => why?.is === "saved otherwise" && differences[0]?.place.kind === "parameter")
  )
    return undefined;

  let best = tested?.best.inspection ?? inspection;
  const ofLoop = ranks[0] && wrongTurnOf(ranks[0]);
  if (best.problem && !ofLoop && (tested || all.length === 0)) {
    const kept = await keptTooLong(differing, restarting);
    losses.push(...(kept?.losses ?? []));
    best = kept?.best ?? best;
  }
  const hasOtherBatches = best.overlaps.some(
    ({ reference, start, run }) => reference[start]?.batches.at(-1) !== run[0]?.batches.at(-1),
  );
  const hasIterator = losses.some(({ why }) => why?.is === "made anew");
  const ofLoader =
    best.problem && !ofLoop && !hasIterator && hasOtherBatches && ranks[0] ? loaderLossOf(ranks[0]) : undefined;
  // What could not be given back goes on to spoil the batches, but not the first.
  const isEffect = ofLoader || ofLoop || (!hasOtherBatches && best.lost.some(({ isCertain }) => isCertain));
  const isExplained = ({ part }: Lost) =>
    (isEffect && (part === "data" || part === "random")) || (!tested && losses.some((loss) => loss.part === part));
  return {
    losses: [
      ...firstOfEach(losses).filter((loss) => !(ofLoader && isDrawnByLoader(loss))),
      ...[ofLoader ?? [], ofLoop ?? []].flat(),
    ],
    remaining: best.problem ? best.lost.filter((each) => !isExplained(each)) : [],
    isComplete:
      !tested?.untested.length && (!best.problem || (ofLoader !== undefined && best.problem.kind === "diverged")),
  };
}

/** A batch that was fetched ahead from an iterator that is out of place is an effect of that. */
function isTakenFrom(bundles: Bundle[], { differences }: Bundle, { restart }: Joined): boolean {
  const iterators = bundles.flatMap((each) =>
    each.differences.flatMap(({ place }) => (place.kind === "iterator" ? tokensOf(place).slice(-1) : [])),
  );
  return differences.every(({ place, step }) => {
    const { by } = restart.timeline.versionsOf(place.name, step).findLast((version) => version.step <= step) ?? {};
    return (
      place.kind !== "iterator" &&
      place.kind !== "generator" &&
      by?.frames.some(({ statement }) => statement?.reads.some((token) => iterators.includes(token)))
    );
  });
}

const isDrawnByLoader = ({ part, why }: Loss) =>
  part === "random" && why?.is === "overwritten" && /^__(iter|next)__$/.test(why.by?.detail ?? "");

const idsOf = (bundles: Bundle[]) => [...new Set(bundles.map(({ id }) => id))];

function test(
  doubtful: string[],
  differing: Differing[],
  restarting: Restarting,
  mustBeSound = false,
): Promise<Tested<string>> {
  const all = differing.flatMap(({ bundles }) => bundles);
  const likely = idsOf(
    differing.flatMap(({ joined, bundles }) => bundles.filter((bundle) => isLikely(bundle, joined))),
  );
  const outcomes = new Map<string, Promise<Outcome>>();
  return whichAreNeeded({
    doubtful,
    likely: doubtful.filter((id) => likely.includes(id)),
    mustBeSound,
    expectation: restarting.expectation,
    restartWithout(left, isAgain) {
      const repairs = differing.flatMap(({ joined, bundles }) =>
        repairsOf(
          joined,
          bundles.filter(({ id }) => !left.includes(id)),
        ),
      );
      const key = JSON.stringify(repairs);
      if (isAgain || !outcomes.has(key))
        outcomes.set(key, repairs.length > 0 ? restarting.restartWith(repairs) : Promise.resolve(restarting.restart));
      return outcomes.get(key) as Promise<Outcome>;
    },
    wasRepaired: (id, { repaired }) =>
      all.some((bundle) => bundle.id === id && bundle.differences.some(({ place }) => repaired.has(place.name))),
  });
}

/** Such numbers rightly differ in a restart, so one is blamed only if setting it back makes the restart sound. */
async function keptTooLong(differing: Differing[], restarting: Restarting) {
  const settings = differing.map(({ joined }) => resumeSettingsOf(joined));
  const [{ joined } = { joined: undefined }] = differing;
  if (!joined || settings.flat().length === 0) return undefined;
  const withSettings = differing.map((each, rank) => ({
    ...each,
    bundles: [...each.bundles, ...(settings[rank] ?? [])],
  }));
  const { needed, best } = await test(idsOf(settings.flat()), withSettings, restarting, true);
  const losses = (settings[0] ?? []).flatMap((bundle): Loss[] => {
    const by = joined.restart.timeline.versionsOf(bundle.name, joined.restart.seam).at(-1)?.by;
    const part = needed.get(bundle.id)?.steersBatches ? "data" : "other";
    return needed.has(bundle.id) ? [{ ...bundle, part, why: { is: "kept too long", by }, joined }] : [];
  });
  return losses.length > 0 ? { losses, best: best.inspection } : undefined;
}

/** Anything that training changes, but for plain numbers, of which most are timers and tallies. */
function isLikely({ differences }: Bundle, { saver }: Joined): boolean {
  return differences.some(
    ({ place }) => !/number|text/.test(place.kind) && saver.timeline.digestsOf(place.name).size > 1,
  );
}

function repairsOf({ restart: { timeline, first } }: Joined, bundles: Bundle[]): Repair[] {
  const { steps, rank } = timeline.notes;
  const differences = bundles
    .flatMap((bundle) => bundle.differences)
    .map(({ place: { name, kind }, wanted, got, step }) => {
      if (kind !== "iterator") return { name, step, value: wanted.digest };
      // It is moved on before it is first read, since one that is running cannot be.
      const made = timeline
        .versionsOf(name, step)
        .findLast((version) => version.step <= step && Number(version.digest) === 0);
      return { name, step: made?.step ?? step, value: String(Number(wanted.digest) - Number(got?.digest)) };
    });
  const placeOf = (index: number) => {
    const { frames = [], detail = "" } = steps[index]?.site ?? {};
    return { frames: frames.map(({ file, line }): [string, number] => [file, line]), detail };
  };
  return [...new Set(differences.map(({ step }) => step))].map((step) => {
    const isHere = (index: number) => JSON.stringify(placeOf(index)) === JSON.stringify(placeOf(step));
    const values = differences.flatMap((each): Repair["values"] =>
      each.step === step ? [[each.name, each.value]] : [],
    );
    return { rank, ...placeOf(step), visits: [...steps.keys()].slice(first, step + 1).filter(isHere).length, values };
  });
}

/** A loss that several ranks have is told of the first. */
function firstOfEach(losses: Loss[]): Loss[] {
  const isSame = (a: Loss, b: Loss) => a.id === b.id && a.why?.is === b.why?.is;
  return losses.filter((loss) => losses.find((other) => isSame(loss, other)) === loss);
}
