// Why a restart lacks a value, from what became of it in both runs and from what the checkpoint holds.
import { type Difference, tokensOf, valueAt } from "./differences.ts";
import { type Held, isRounded, type Saved } from "./in-saves.ts";
import type { Joined, Side } from "./join.ts";
import { type Site, siteOf, statementOf, type Value } from "./notes.ts";
import type { Version } from "./timeline.ts";

export type Why =
  /** `instead` is what the restart has in its place. */
  | { is: "never saved"; instead?: string }
  /** `by` may make it a copy of `instead`, as an average is made from the weights. */
  | { is: "not loaded"; held: Held; instead?: string; by?: Site }
  /** `by` changes it after the save, or before the save in a stretch that the restart runs again. */
  | { is: "saved too early" | "done again"; held?: Held; by?: Site }
  | { is: "saved at another moment"; held?: Held }
  /** The checkpoint has something under its name, and the restart is given that. */
  | { is: "saved otherwise"; held: Held; by?: Site }
  | { is: "overwritten"; held?: Held; by?: Site; loadedBy?: Site }
  | { is: "rounded"; when: "saved" | "loaded"; type?: string; held?: Held; by?: Site }
  /** It has the values of `instead`, or its own went `into` something else. */
  | { is: "another place"; held: Held; instead?: string; into?: string; by?: Site }
  /** An iterator. `before` restores what it reads from, and comes too late. */
  | { is: "made anew"; by?: Site; before?: Site }
  /** The optimizer goes on with the tensors that `names` were, though `by` has replaced those. */
  | { is: "replaced"; names: string[]; by?: Site }
  /** It says where to pick up, and is never set back. */
  | { is: "kept too long"; by?: Site }
  /** A loop's index, which `by` has restored the start of. */
  | { is: "off by one"; ahead: number; by?: Site; loop: Site }
  /** It has that rank's. Its own is `held`, if it was saved. */
  | { is: "another rank"; rank: number; held?: Held; theirs?: Held; by?: Site };

export interface Evidence extends Joined {
  saved: Saved;
  /** The run that saved, on each of the other ranks. */
  otherRanks: Side[];
  /** Every name that differs. */
  differing: Difference[];
}

export function whyLost(difference: Difference, evidence: Evidence): Why | undefined {
  const { saver, restart, saved } = evidence;
  const { name } = difference.place;
  const ours = saver.timeline.versionsOf(name, saver.join).filter(({ step }) => step <= saver.seam);
  // Of the window alone, since a program with no updates has one window for all its saves if they are close.
  const around = ours.filter((_, index) => (ours[index + 1]?.step ?? Infinity) > saver.first);
  const theirs = restart.timeline.versionsOf(name, difference.step).filter(({ step }) => step <= difference.step);
  const valueIn = ({ digest }: Version) => saver.timeline.notes.values.get(digest);
  const heldAs = (version: Version) => saved.find(valueIn(version), difference.place);
  const wasLoaded = (version: Version, index: number) =>
    around.some(({ digest }) => digest === version.digest) &&
    (heldAs(version) !== undefined || (index > 0 && !saved.isWhole) || difference.step > restart.join);
  const loaded = theirs.findLastIndex(wasLoaded);
  if (difference.place.kind === "iterator") return whyAtItsStart(difference, evidence);
  if (difference.place.kind === "strays") return whyStray(difference, evidence, theirs.at(-1)?.by);
  const isFlag = difference.place.kind === "mode" || difference.place.kind === "trains";
  if (isFlag) return whyFlagDiffers(difference, theirs);
  if (loaded >= 0) return whyChanged(difference, evidence, theirs.slice(loaded), around);
  const held = [difference.wanted, ...around.map(valueIn)]
    .map((value) => saved.find(value, difference.place))
    .find(Boolean);
  return whyNeverBack(difference, evidence, held, theirs.at(-1));
}

function whyAtItsStart({ place }: Difference, { restart }: Evidence): Why {
  const { statements, places, steps } = restart.timeline.notes;
  const makerOf = (token: string) => statements.findLast(({ writes }) => writes.includes(token));
  const made = makerOf(tokensOf(place).at(-1) as string);
  const sources = [made, ...(made?.reads.map(makerOf) ?? [])].flatMap((statement) => statement?.reads ?? []);
  const isAnObject = (token: string) =>
    [...places.values()].some(
      ({ path, owner }) => !owner && path[0]?.name === token && path[0].class !== "dict" && path.length > 1,
    );
  const before = steps.slice(restart.first, restart.join).find(({ site }) => {
    const { file, scope, line = 0, reads = [], writes = [], text = "" } = statementOf(site) ?? {};
    const restores = writes.some((token) => token.startsWith(".")) || text.includes("load_state_dict");
    const isLater = made !== undefined && file === made.file && scope === made.scope && line > made.line;
    return isLater && restores && reads.some((token) => sources.includes(token) && isAnObject(token));
  });
  return { is: "made anew", by: made && siteOf(made), before: before?.site };
}

function whyStray({ place }: Difference, { differing }: Evidence, by?: Site): Why {
  const ofOptimizer = differing.filter((other) => other.place.owner === place.owner && !other.got);
  const names = ofOptimizer.flatMap((other) => /\.state\[(.*)\]\.\w+$/.exec(other.place.name)?.[1] ?? []);
  return { is: "replaced", names: [...new Set(names)], by };
}

/** No `state_dict` has which parameters train, nor a module's mode. */
function whyFlagDiffers({ wanted }: Difference, theirs: Version[]): Why {
  const wasRight = theirs.at(-2)?.digest === wanted.digest;
  return wasRight ? { is: "overwritten", by: theirs.at(-1)?.by } : { is: "never saved" };
}

/** The restart did get a value that the first run had around its save. `theirs` begins with that. */
function whyChanged({ place, got }: Difference, { saver, saved }: Evidence, theirs: Version[], ours: Version[]): Why {
  const [loaded, next] = theirs as [Version, Version?];
  const value = saver.timeline.notes.values.get(loaded.digest);
  const held = saved.find(value, place);
  if (next && isRoundingOf(value, got)) return { is: "rounded", when: "loaded", type: got?.type, held, by: next.by };
  if (next) return { is: "overwritten", held, by: theirs.at(-1)?.by && next.by, loadedBy: loaded.by };
  const index = ours.findLastIndex(({ digest }) => digest === loaded.digest);
  if ((ours[index]?.step ?? 0) <= saver.join) return { is: "saved too early", held, by: ours[index + 1]?.by };
  return { is: "done again", held, by: ours.find(({ step }) => step > saver.join)?.by };
}

function isRoundingOf(exact: Value | undefined, rough: Value | undefined): boolean {
  const [[one], [other]] = [exact?.contents ?? [], rough?.contents ?? []];
  return one !== undefined && other !== undefined && isRounded(one, other);
}

function whyNeverBack(difference: Difference, evidence: Evidence, held?: Held, last?: Version): Why | undefined {
  const { place, wanted, got } = difference;
  const { saver, saved, otherRanks, differing } = evidence;
  const by = last?.by;
  const isDistinct = (value?: Value) => value?.contents.some((each) => each.isDistinct);
  // What the restart has instead came from the checkpoint.
  const given = by && isDistinct(got) ? saved.find(got, place) : undefined;

  const rank = otherRanks.find((other) => got && other.timeline.digestsOf(place.name).has(got.digest));
  if (rank && given) return { is: "another rank", rank: rank.timeline.notes.rank, held, theirs: given, by };
  if (isRoundingOf(wanted, got))
    return {
      is: "rounded",
      when: held ? "loaded" : "saved",
      type: got?.type,
      held: held ?? saved.findRounded(wanted),
      by,
    };

  const moments = saver.timeline.digestsOf(place.name);
  const isOfAnotherMoment = given && got && moments.has(got.digest) && moments.get(got.digest)?.update !== 1;
  const instead = given && !isOfAnotherMoment ? nameOf(got, saver, place.name) : undefined;
  if (held && instead && isCopiedFrom(instead, place.name, by, saver)) return { is: "not loaded", held, instead, by };
  if (held) {
    const into = differing.find(
      (other) => other !== difference && other.got?.digest === wanted.digest && isDistinct(wanted),
    );
    return instead || into
      ? { is: "another place", held, instead, into: into?.place.name, by }
      : { is: "not loaded", held };
  }
  if (isOfAnotherMoment) return { is: "saved at another moment", held: given };
  if (instead) return saved.isWhole ? { is: "never saved", instead } : undefined;
  const rounded = saved.findRounded(wanted);
  if (rounded) return { is: "not loaded", held: rounded };
  const named = given ?? (place.kind === "number" || place.kind === "array" ? saved.findByName(place) : undefined);
  if (named && (given || place.kind === "number")) return { is: "saved otherwise", held: named, by };
  return saved.isWhole && !named ? { is: "never saved" } : undefined;
}

/** Whether the line that set one value reads the other, and not just an object that holds both. */
function isCopiedFrom(other: string, own: string, by: Site | undefined, { timeline }: Side): boolean {
  const tokenOf = (name: string) => {
    const place = timeline.notes.places.get(name);
    const depth = Math.max(0, place?.path.findIndex((each) => each.name === place.owner) ?? 0);
    return place && tokensOf(place)[depth];
  };
  return tokenOf(other) !== tokenOf(own) && (statementOf(by)?.reads.some((each) => each === tokenOf(other)) ?? false);
}

/** What had this value in the run that saved. A model's own name for it comes before that of a copy. */
function nameOf(value: Value | undefined, saver: Side, except: string): string | undefined {
  const names = [...saver.timeline.at(saver.join).keys()].filter(
    (name) => name !== except && valueAt(saver, name, saver.join)?.digest === value?.digest,
  );
  const isOwned = (name: string) => Boolean(saver.timeline.notes.places.get(name)?.owner);
  return names.find(isOwned) ?? names.sort((a, b) => a.length - b.length)[0];
}
