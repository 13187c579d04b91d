// What undisturbed runs of two commands have in common, and what the second sets anew. docs/changed-commands.md has the rules.
import { patternOf } from "../../base/names.ts";
import type { Fingerprint, Update } from "../../history/inside.ts";
import { pointsOf, type Trace } from "../../history/trace.ts";
import type { Kill, Restart } from "../case.ts";
import { slackOfSeries } from "../resized/invariants.ts";
import type { Trait } from "../series/traits.ts";
import { counterpartOf, gapOf, pairsOf } from "../state/gap.ts";
import { savesAtSameStep } from "../state/superseded.ts";
import { constantsOf, savesIn } from "./settings.ts";

export interface Change {
  before: Trace;
  /** A restart that picks up at this step of the reference, or earlier, has a save that both commands reach alike. */
  alikeUntil: number;
  /** A step is as much work under one as under the other. */
  countsAlike: boolean;
  /** A series that they agree on throughout, but for rounding, has that much slack. */
  traits: Map<string, Trait>;
  /** The same kill, with its steps as indexes into the reference. */
  killOf(kill: Kill): Kill;
}

export function changeOf(before: Trace, after: Trace, traits: Map<string, Trait>, restarts: Restart[]): Change {
  const [old, fresh] = [pointsOf(before), pointsOf(after)];
  const indexOf = (index: number) =>
    fresh.findLastIndex(({ position }) => position <= (old[index]?.position ?? -Infinity));
  const learned = [...traits].flatMap(([key, { isLearned }]) => (isLearned ? key : []));
  const printsAlike = (index: number) =>
    old[index]?.position === fresh[index]?.position &&
    learned.every((key) => String(old[index]?.values.get(key)) === String(fresh[index]?.values.get(key)));
  const shared = Math.min(old.length, fresh.length);
  const parting = [...Array(shared).keys()].find((index) => !printsAlike(index)) ?? Infinity;

  const [updates = [], others = []] = [before, after].map(({ inside }) => inside.updates.get(0));
  const isProbed = updates.length > 0 && others.length > 0;
  const alikeUntil = isProbed
    ? Math.min(parting, stepsAlikeByProbe(before, updates, others))
    : // The line after a save is the first to show its last update.
      Math.min(parting - 1, learned.length > 0 ? stepsAlikeBySaves(before, after, restarts) : 0);
  const [batch, otherBatch] = [updates, others].map((each) => String(each[0]?.batches));
  const hasSameSteps =
    old.length === fresh.length && old.every(({ position }, index) => position === fresh[index]?.position);
  const countsAlike = hasSameSteps || parting > 0 || (isProbed && batch !== "" && batch === otherBatch);

  const slack =
    alikeUntil < shared && countsAlike ? slackOfSeries(...inOrderOfLength(before, after), traits, true) : new Map();
  return {
    before,
    alikeUntil,
    countsAlike,
    traits: new Map(
      [...traits].map(([key, trait]) => [key, trait.isLearned ? { ...trait, slack: slack.get(key) } : trait]),
    ),
    killOf({ reached, furthest, save, mayBeOver, ...kill }) {
      const own = indexOf(reached);
      return {
        ...kill,
        reached: own,
        at: fresh[own]?.at ?? 0,
        save: save && { ...save, begun: indexOf(save.begun ?? reached) },
        furthest: countsAlike && furthest !== undefined ? furthest - reached + own : undefined,
        mayBeOver: countsAlike || reached < old.length - 2 ? mayBeOver : true,
      };
    },
  };
}

const inOrderOfLength = (one: Trace, other: Trace): [Trace, Trace] =>
  pointsOf(one).length <= pointsOf(other).length ? [one, other] : [other, one];

const decidesTraining = ({ role, part, kind }: Fingerprint) =>
  role === "trained" || role === "rate" || (part === "optimizer" && kind !== "whole");

/** How many steps both had made with the same weights, optimizer and rate. */
function stepsAlikeByProbe(before: Trace, updates: Update[], others: Update[]): number {
  const lastSave = before.inside.savings.get(0)?.findLast(({ step }) => step === updates.length);
  const isAlike = (values: Fingerprint[], index: number) =>
    pairsOf(values.filter(decidesTraining), others[index]?.values).every((pair) => gapOf(...pair) === 0);
  const parting = [...updates, ...(lastSave ? [lastSave] : [])].findIndex(
    ({ values }, index) => !isAlike(values, index),
  );
  if (parting < 0) return Infinity;
  // A save that is told of at one step may lie up to a whole line later.
  const updatesToALine = updates.length / pointsOf(before).length;
  return Math.floor((parting - 1) / updatesToALine) - Number(updatesToALine > 1);
}

/** Printed digits can hide a difference, so the saves must agree too, but for the settings in them. */
function stepsAlikeBySaves(before: Trace, after: Trace, restarts: Restart[]): number {
  const settings = constantsOf(before);
  const unlike = savesIn(before).filter((save) => {
    const moving = save.values.filter(
      ({ kind, name }) => (kind === "tensor" || kind === "float") && !settings.get(patternOf(save.path))?.has(name),
    );
    const isSame = (other: { values: Fingerprint[] }) =>
      moving.every((value) => counterpartOf(value, other.values)?.digest === value.digest);
    return moving.length > 0 && !savesAtSameStep(save, after.inside).some(isSame);
  });
  // Once two runs have parted they stay apart, so the unlike saves are the last ones of their sort.
  const firstUnlike = [...new Set(unlike.map(({ path }) => patternOf(path)))].map((sort) => {
    const kills = restarts.filter(({ kill }) => kill.save?.files.includes(sort));
    const filesOfASave = Math.max(
      1,
      Math.round(savesIn(before).filter(({ path }) => patternOf(path) === sort).length / kills.length),
    );
    const count = Math.ceil(unlike.filter(({ path }) => patternOf(path) === sort).length / filesOfASave);
    return kills.at(-Math.min(count, kills.length))?.kill.save?.begun ?? Infinity;
  });
  return Math.min(Infinity, ...firstUnlike);
}
