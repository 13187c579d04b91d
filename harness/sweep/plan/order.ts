import { groupBy } from "../../base/group-by.ts";
import type { CrashPoint } from "./crash-point.ts";

/** This many finished saves go before anything else, since a pass needs one and most faults show at any. */
export const SAVES_FIRST = 8;

/** One point for each state: the one between saves if there is such, since it has the most to live up to. */
export function distinct(points: readonly CrashPoint[]): CrashPoint[] {
  const chosen = [...groupBy(points, ({ stateId }) => stateId).values()].map(
    (same) => same.find(({ circumstance }) => circumstance === "any kill") ?? (same[0] as CrashPoint),
  );
  const kept = new Set(chosen);
  return points.filter((point) => kept.has(point));
}

/** Finished saves, then one moment of each sort, then a second of each, so that any budget covers the widest ground. */
export function inOrderOfWorth(points: readonly CrashPoint[]): CrashPoint[] {
  const ranked = [...groupBy(points, ({ sort }) => sort)].flatMap(([sort, alike]) => {
    if (sort === "start") return alike.map((point) => ({ point, turn: 0.5 }));
    if (sort === "settled")
      return finishedSavesFirst(alike).map((point, turn) => ({ point, turn: turn < SAVES_FIRST ? -1 : 0.75 }));
    // The first save has nothing older to fall back on or to damage, so later ones say more.
    const laterFirst = [...alike.filter(({ save }) => save !== 0), ...alike.filter(({ save }) => save === 0)];
    return laterFirst.map((point, turn) => ({ point, turn }));
  });
  return ranked.sort((a, b) => a.turn - b.turn).map(({ point }) => point);
}

/**
 * For a sweep with no budget: the order in which most can be inferred. Finished saves go first. Then comes one save at
 * a time, each from its two ends inwards, and the first save last. The points of further runs seldom crash, and so can
 * be tried while a crash is being confirmed.
 */
export function inOrderOfInference(points: readonly CrashPoint[]): CrashPoint[] {
  const isInSave = ({ between }: CrashPoint) => between !== undefined;
  const [first = [], ...later] = groupBy(points.filter(isInSave), ({ save }) => save).values();
  const others = points.filter((point) => !isInSave(point) && point.sort !== "settled");
  const settled = finishedSavesFirst(points.filter(({ sort }) => sort === "settled"));
  const start = others.filter(({ sort }) => sort === "start");
  return [...new Set([...settled, ...start, ...[...later, first].flatMap(endsFirst), ...others])];
}

/** The two ends, then the middle, then the middle of each half, and so on. */
function endsFirst<Item>(items: Item[]): Item[] {
  const places = new Set([0, items.length - 1]);
  for (let parts = 2; places.size < items.length; parts *= 2)
    for (let part = 1; part < parts; part += 2) places.add(Math.round((part * (items.length - 1)) / parts));
  return [...places].flatMap((place) => items.slice(place, place + 1));
}

/** The first and the last, and then those between, spread over the run. One that only made a log comes last. */
function finishedSavesFirst(settled: CrashPoint[]): CrashPoint[] {
  const saves = settled.filter(({ kill }) => kill.save?.files.length);
  const places = Array.from({ length: SAVES_FIRST }, (_, turn) =>
    Math.round((turn * (saves.length - 1)) / (SAVES_FIRST - 1)),
  );
  const spread = places.flatMap((place) => saves[place] ?? []);
  return [...new Set([...spread, ...endsFirst(saves), ...settled])];
}

/** `index` counts from 1. */
export interface Shard {
  index: number;
  count: number;
}

/**
 * A shard gets the same stretch of every save, so that it can infer within the stretch and from one save to the next.
 * That goes by the order of time, which is the same on every machine whatever the files are called. Every shard has the
 * points between saves, since the others are judged beside them.
 */
export function shareOf(points: readonly CrashPoint[], { index, count }: Shard): CrashPoint[] {
  const inSaves = points.filter(({ between }) => between !== undefined);
  const stretches = [...groupBy(inSaves, ({ circumstance, save }) => `${circumstance} ${save}`).values()].flatMap(
    (moments) => moments.filter((_, place) => Math.floor((place * count) / moments.length) === index - 1),
  );
  const own = new Set(stretches);
  return points.filter((point) => point.between === undefined || own.has(point));
}

/** The sorts of moment of which none was tried. The undisturbed runs stand for the empty start. */
export function untriedSorts(share: CrashPoint[], all: CrashPoint[], isTried: (stateId: string) => boolean): string[] {
  const tried = new Set(all.flatMap(({ sort, stateId }) => (isTried(stateId) ? sort : [])));
  const owed = new Set(share.map(({ stateId }) => stateId));
  const sorts = new Set(all.flatMap(({ sort, stateId }) => (owed.has(stateId) ? sort : [])));
  return [...sorts].filter((sort) => sort !== "start" && !tried.has(sort));
}
