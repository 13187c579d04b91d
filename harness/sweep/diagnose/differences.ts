// The values that a restart has otherwise than the run that saved, where their paths join, and that are still to be used.
import { groupBy } from "../../base/group-by.ts";
import { type Joined, keyOf, type Side } from "./join.ts";
import { type Place, type PlaceKind, statementOf, type Value } from "./notes.ts";

export interface Difference {
  place: Place;
  wanted: Value;
  /** None, if the restart has nothing under that name. */
  got?: Value;
  /** The restart's step at which it has that. It lies past the join if a line of the loop is what spoils it. */
  step: number;
}

/** The differences that are one thing to the program, such as an optimizer or a tree of arrays. */
export interface Bundle {
  name: string;
  /** A model's tensors, its mode and which of its parameters train are several things under one name. */
  id: string;
  differences: Difference[];
  /** Nothing that it holds came back, but for what never changes. */
  isWhole: boolean;
}

const OF_A_STATE_DICT: PlaceKind[] = [
  "parameter",
  "buffer",
  "optimizer state",
  "setting",
  "rate",
  "schedule",
  "strays",
  "scaler",
];
const OF_A_MODEL: PlaceKind[] = ["unsaved buffer", "trains", "mode"];

export const isInStateDict = ({ kind, owner }: Place): boolean => owner !== null && OF_A_STATE_DICT.includes(kind);

export function bundlesOf(joined: Joined): Bundle[] {
  const { saver } = joined;
  const differences = [...saver.timeline.at(saver.join).keys()].flatMap((name) => differenceIn(name, joined) ?? []);
  const differing = new Set(differences.map(({ place }) => place.name));
  const places = [...saver.timeline.at(saver.join).keys()].flatMap(
    (name) => saver.timeline.notes.places.get(name) ?? [],
  );
  const cameBack = places.filter((place) => !differing.has(place.name) && moves(place, saver));
  const partlyBack = new Set(cameBack.flatMap(({ path }) => path.map(({ name }) => name)));
  const nameOf = ({ place }: Difference) => {
    if (isInStateDict(place)) return place.owner as string;
    if (OF_A_MODEL.includes(place.kind)) return `${place.owner} ${place.kind}`;
    const isATree = place.kind === "array" || place.kind === "optimizer state" || place.kind === "key";
    const isWhole = ({ name }: { name: string }) => !partlyBack.has(name) && holdsOnlyState(name, places, saver);
    return (isATree && place.path.find(isWhole)?.name) || place.owner || place.name;
  };
  return [...groupBy(differences, nameOf)].map(([key, own]) => {
    const name = OF_A_MODEL.includes(own[0]?.place.kind as PlaceKind) ? (own[0]?.place.owner as string) : key;
    return { name, id: key, differences: own, isWhole: name === key && !partlyBack.has(name) };
  });
}

/** A tree of arrays is saved as one. An object that also has settings, or a model, is not. */
function holdsOnlyState(name: string, places: Place[], saver: Side): boolean {
  const under = places.filter(({ path }) => path.some((each) => each.name === name));
  const isPlain = (place: Place) => {
    const classes = place.path
      .slice(
        place.path.findIndex((each) => each.name === name),
        -1,
      )
      .map((each) => each.class);
    const isOfJax = valueAt(saver, place.name, saver.join)?.class.startsWith("jax");
    return (
      !place.owner && (isOfJax || classes.every((each) => /^(Ordered|default)?[dD]ict$|^tuple$|^list$/.test(each)))
    );
  };
  return under.every(isPlain);
}

export function valueAt({ timeline }: Side, name: string, step: number): Value | undefined {
  const held = timeline.at(step).get(name);
  const value = held && timeline.notes.values.get(held.digest);
  // A lone number has one digest, whatever holds it.
  return value && { ...value, class: held.class };
}

function differenceIn(name: string, joined: Joined): Difference | undefined {
  const { saver, restart } = joined;
  const place = saver.timeline.notes.places.get(name);
  const wanted = valueAt(saver, name, saver.join);
  if (!place || !wanted || place.kind === "part") return undefined;
  const isIdle = /^<[\w.]+>$/.test(name) && !saver.timeline.notes.drawn.has(name) && !moves(place, saver);
  if (isIdle) return undefined;
  const isOfPyTorch = isInStateDict(place) || OF_A_MODEL.includes(place.kind);
  const [wantedLater, gotLater] = [saver, restart].map((side) => valueAt(side, name, side.seam));
  // What the program sets anew before each update, such as a rate, was not lost.
  if ((isOfPyTorch || place.kind === "generator") && wantedLater?.digest === gotLater?.digest) return undefined;
  if (!isOfPyTorch && !isUsedLater(place, saver)) return undefined;

  const got = valueAt(restart, name, restart.join);
  if (got?.digest === wanted.digest) return spoiledInLoop(place, joined);
  if (!got && !hasHolderOf(place, restart)) return undefined;
  const isPlain = !isOfPyTorch && (place.kind === "number" || place.kind === "text");
  return isPlain && (!moves(place, saver) || isTime(wanted, saver))
    ? undefined
    : { place, wanted, got, step: restart.join };
}

/** By a line that only a restart runs, as under `if step == start:`. */
function spoiledInLoop(place: Place, { saver, restart }: Joined): Difference | undefined {
  const usual = new Set(saver.timeline.notes.steps.slice(saver.join, saver.seam + 1).map(({ site }) => keyOf(site)));
  const versions = restart.timeline.versionsOf(place.name, restart.join);
  const first = versions.find(({ step }) => step > restart.join);
  const [wanted, got] = [valueAt(saver, place.name, saver.join), first && valueAt(restart, place.name, first.step)];
  const isOwn = first?.by?.detail === "" && !usual.has(keyOf(first.by)) && first.step <= restart.seam;
  const isLater = valueAt(saver, place.name, saver.seam)?.digest !== valueAt(restart, place.name, restart.seam)?.digest;
  return isOwn && isLater && wanted ? { place, wanted, got, step: first.step } : undefined;
}

/** A variable that the restart has not made yet is one that it makes before it needs it. An empty dict is a loss. */
function hasHolderOf({ path }: Place, { timeline, join }: Side): boolean {
  const [{ name: root = "" } = {}] = path;
  const isUnder = (name: string) => name === root || name.startsWith(`${root}.`) || name.startsWith(`${root}[`);
  return path.length > 1 && [...timeline.at(join).keys()].some(isUnder);
}

/** What statements call each part of a name. */
export const tokensOf = ({ path }: Place): string[] => path.map(({ name, key }, depth) => (depth ? `.${key}` : name));

/** Whether a statement reads it before one replaces it. A library may read what no variable of the user's names. */
function isUsedLater(place: Place, { timeline, join }: Side): boolean {
  const tokens = tokensOf(place);
  const [root = ""] = tokens;
  if (root.startsWith("<") || place.kind === "generator") return true;
  const later = timeline.notes.steps.slice(join).flatMap(({ site, ranAfter }) => {
    const statement = /^\d*$/.test(site.detail) && statementOf(site);
    return statement ? [statement, ...ranAfter] : ranAfter;
  });
  let isHolderRead = false;
  for (const { reads, writes } of later) {
    if (
      reads.includes(tokens.at(-1) as string) &&
      (tokens.length === 1 || !writes.includes(root) || reads.includes(root))
    )
      return true;
    isHolderRead ||= reads.includes(root);
    const replaced = tokens.find((token) => writes.includes(token));
    if (replaced) return reads.includes(replaced) || (replaced === root && isHolderRead);
  }
  // A method reaches its object as `self`, and a library by no name at all.
  const isInAnObject = place.path.slice(0, -1).some((each) => !/^(dict|tuple|list)$/.test(each.class));
  return isHolderRead || (isInAnObject && place.kind === "iterator");
}

/** A number that training never changes is a setting, or says where the run began. A loop's index is set by its loop. */
function moves(place: Place, { timeline }: Side): boolean {
  const token = tokensOf(place).at(-1) as string;
  const writers = timeline.notes.statements.filter(({ writes }) => writes.includes(token));
  if (writers.some(({ kind }) => kind === "For") && place.path.length === 1) return false;
  const isPlain = place.kind === "number" || place.kind === "text";
  return (
    timeline.digestsOf(place.name).size > 1 ||
    (isPlain && writers.some(({ blocks }) => blocks.some((each) => each.isLoop)))
  );
}

function isTime({ contents: [content] }: Value, { timeline, join }: Side): boolean {
  const now = (timeline.notes.steps[join]?.at ?? 0) / 1000;
  return Math.abs((content?.sample[0] ?? 0) - now) < 86_400;
}

/**
 * Numbers that only a resume sets, such as how many samples to skip, and that the program reads again later. They are
 * to be undone once the restart has made its first update.
 */
export function resumeSettingsOf({ saver, restart }: Joined): Bundle[] {
  return [...saver.timeline.at(saver.seam).keys()].flatMap((name) => {
    const place = saver.timeline.notes.places.get(name);
    const [wanted, got] = [saver, restart].map((side) => valueAt(side, name, side.seam));
    if (place?.kind !== "number" || !wanted || !got || wanted.digest === got.digest) return [];
    const isSetting = saver.timeline.digestsOf(name).size === 1 && Number.isInteger(Number(got.digest));
    const differences = [{ place, wanted, got, step: restart.seam }];
    return isSetting && isUsedLater(place, { ...saver, join: saver.seam })
      ? [{ name, id: name, differences, isWhole: true }]
      : [];
  });
}
