// Turns what differs where two runs join into losses, each with its part and its cause.
import { groupBy } from "../../base/group-by.ts";
import { partByName } from "../../judge/names.ts";
import type { Lost } from "../../judge/state/lost.ts";
import type { Part } from "../../model/parts.ts";
import type { Bundle, Difference } from "./differences.ts";
import type { Joined } from "./join.ts";
import type { Loader, PlaceKind, Site } from "./notes.ts";
import { type Evidence, type Why, whyLost } from "./why.ts";

/** Why a restart has other batches, though it was given back all that differed. */
export interface LoaderFault {
  is: "begins the epoch again" | "shuffles anew" | "new workers";
  loader: Loader;
  /** How many batches of the epoch the run that saved had had. */
  taken: number;
  /** Where the restart begins to go through it. */
  by: Site;
}

/** One independent loss. */
export interface Loss extends Bundle {
  part: Part;
  why?: Why | LoaderFault;
  /** Given where there are several. */
  rank?: number;
  joined: Joined;
}

const PARTS: Partial<Record<PlaceKind, Part>> = {
  parameter: "weights",
  buffer: "weights",
  "unsaved buffer": "weights",
  trains: "weights",
  "optimizer state": "optimizer",
  strays: "optimizer",
  setting: "optimizer",
  rate: "schedule",
  schedule: "schedule",
  generator: "random",
  key: "random",
  iterator: "data",
};

export function partOf({ name, differences }: Bundle, steersBatches = false): Part {
  const parts = differences.map(({ place }) => PARTS[place.kind]);
  const known = parts.includes("optimizer") ? "optimizer" : parts.find(Boolean);
  if (known) return known;
  // A position or an order says which samples come next. A buffer fills up as the run goes on.
  const isIndex = ({ wanted: { contents, count }, got }: Difference) =>
    (got?.count ?? 1) === (count ?? 1) &&
    contents.length === 1 &&
    contents[0]?.sample.every(Number.isInteger) &&
    contents[0].mark.startsWith(`${count ?? 1}:`);
  if (steersBatches && differences.every(isIndex)) return "data";
  const isOfJax = differences.every(({ wanted }) => wanted.class.startsWith("jax") && wanted.count !== 1);
  return isOfJax && partByName(name) === "other" ? "weights" : partByName(name);
}

/** The seam has shown that such a part is lost, so it takes no further restart. */
export function isCertain(bundle: Bundle, lost: Lost[]): boolean {
  if (
    bundle.differences.some(
      ({ place, wanted, got }) => place.kind === "strays" && Number(got?.digest) > Number(wanted.digest),
    )
  )
    return true;
  const isOfFramework = bundle.differences.some(({ place }) => PARTS[place.kind] && place.kind !== "unsaved buffer");
  const parts = new Set(bundle.differences.map(({ place }) => PARTS[place.kind]));
  return isOfFramework && lost.some(({ part, isCertain }) => isCertain && part !== "random" && parts.has(part));
}

/** The tensors of one object may be lost in several ways. Counts and zeros say too little, and go with the rest. */
export function lossesOf(bundle: Bundle, evidence: Evidence, steersBatches: boolean): Loss[] {
  const explained = bundle.differences.map((difference) => ({ difference, why: whyLost(difference, evidence) }));
  // Its state is then under other names, which says nothing more.
  const stray = explained.find(({ why }) => why?.is === "replaced");
  if (stray)
    return [{ ...bundle, differences: [stray.difference], part: "optimizer", why: stray.why, joined: evidence }];
  const isTelling = ({ difference: { wanted }, why }: (typeof explained)[number]) =>
    why && (wanted.count ?? 1) > 1 && wanted.contents.some(({ isDistinct }) => isDistinct);
  const telling = explained.some(isTelling) ? explained.filter(isTelling) : explained.filter(({ why }) => why);
  const [most = [], ...others] = [...groupBy(telling, ({ why }) => why?.is).values()].sort(
    (a, b) => b.length - a.length,
  );
  // Of one load or one save, some tensors may happen to be found and others not.
  const apart = others.filter(([first]) => first && isTelling(first) && first.why?.is === "never saved");
  const rest = explained.filter((each) => !apart.flat().includes(each));
  return [{ own: rest, why: most[0]?.why }, ...apart.map((own) => ({ own, why: own[0]?.why }))].map(({ own, why }) => {
    const lead = own.find((each) => each.why === why) ?? own[0];
    const differences = [...new Set([lead, ...own])].flatMap((each) => each?.difference ?? []);
    const part = { ...bundle, differences, isWhole: bundle.isWhole && apart.length === 0 };
    return { ...part, part: partOf(part, steersBatches), why, joined: evidence };
  });
}

export function loaderLossOf(joined: Joined): Loss | undefined {
  const [ours = [], theirs = []] = [joined.saver, joined.restart].map(({ timeline, first, seam }) =>
    timeline.notes.steps.slice(first, seam + 1).filter(({ loader }) => loader),
  );
  const [wanted, got] = [ours, theirs].map(
    (steps) => steps.findLast(({ loader }) => loader?.taken !== undefined)?.loader ?? undefined,
  );
  const begun = theirs.findLast(({ loader }) => loader?.dataset === got?.dataset && loader?.taken === undefined);
  if (!wanted?.taken && !begun?.loader?.keepsWorkers) return undefined;
  if (!wanted || !got || !begun?.loader) return undefined;
  const { loader, site } = begun;
  const name = loader.name ?? "<DataLoader>";
  const is =
    wanted.taken !== got.taken
      ? "begins the epoch again"
      : wanted.taken && loader.isShuffled && !loader.hasGenerator
        ? "shuffles anew"
        : loader.workers
          ? "new workers"
          : undefined;
  const why = is && ({ is, loader, taken: wanted.taken ?? 0, by: site } as const);
  return why && { name, id: name, part: "data", differences: [], isWhole: true, why, joined };
}
