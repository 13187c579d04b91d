// With no folder named, a program may save anywhere. It also leaves caches and temporary files anywhere, and no name
// tells the two apart. So it is restarted on all that its first run left, and then without each part that it used.

import { existsSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { groupBy } from "../../base/group-by.ts";
import { patternOf } from "../../base/names.ts";
import { learnDialect } from "../../history/reader/dialect.ts";
import { metricFormatOf } from "../../history/reader/metric-files.ts";
import { readingsOf } from "../../history/reader/readings.ts";
import { pointsOf, traceOf } from "../../history/trace.ts";
import { type SavedFolders, TEMPORARY_FOLDER } from "../media/folders/folders.ts";
import { isUnder } from "../media/listing.ts";
import type { Places, Slot } from "../media/media.ts";
import { changedPaths, EMPTY_STATE, isElsewhere, partOf, type State, sizeOf } from "../media/state.ts";
import type { LaunchOptions } from "../run/launch-options.ts";
import type { Run, Running } from "../run/order.ts";
import { deadline } from "../run/watchdog.ts";
import type { Watcher } from "../run/watcher.ts";
import { filesWrittenBy, kindsOf } from "./outside.ts";

/** Past this many, a part that the restart used is taken to be needed. */
const MOST_PARTS_TRIED = 8;

type Left = { state: State; head: Slot["head"] };

/** Keeps all that a run left, if it wrote outside the working folder and that could be its checkpoint. */
export const keepLeftovers = (places: Places): Watcher & { left?: Left } => ({
  onEnd({ slot }, end) {
    const repeats = kindsOf(filesWrittenBy({ end }, places)).some(([, isRepeated]) => isRepeated);
    const state = slot.recordWithElsewhere((bytesThere) => repeats || bytesThere > 0);
    this.left = state && { state, head: slot.head };
  },
});

/** The files that lie directly in one of the user's folders, or those in the new folders there that are of one kind. */
interface Part {
  folder: string;
  paths: string[];
}

/** Nothing, if all that it needs lies under the working folder. */
export async function savedFoldersOf({ places, run }: Running, first: Run, leftovers: Left, launch: LaunchOptions) {
  const { state } = leftovers;
  const written = filesWrittenBy(first, places);
  const repeated = new Set(kindsOf(written).flatMap(([kind, isRepeated]) => (isRepeated ? kind : [])));
  const isRepeated = (path: string) => repeated.has(patternOf(path));
  const left = [...state.keys()].filter(isElsewhere);
  const parts = partsOf([...new Set([...left, ...written.map(([path]) => path).filter(isRepeated)])], state);
  const everywhere = Object.fromEntries(parts.map(({ folder }) => [folder, true]));

  const dialect = learnDialect(readingsOf(first.history));
  const stepsOf = ({ history }: Run) => pointsOf(traceOf(history, dialect)).map(({ position }) => position);
  const restartOn = async (some: State) => {
    let after = EMPTY_STATE;
    const recorder: Watcher = { onEnd: ({ slot }) => (after = slot.record()) };
    const watchers = [deadline(() => 10 * first.seconds + 30), recorder];
    const order = { purpose: "finished", state: some, watchers, keepsFootprint: true };
    const made = await run({ ...order, launch: { ...launch, elsewhere: everywhere } });
    return { ...made, after, outcome: `${made.end.code} ${stepsOf(made)}` };
  };

  const whole = await restartOn(state);
  const { reads = left, touches } = whole.end;
  const touched = new Set(touches?.flatMap(([way, path]) => (way === "replaced" ? [] : path)) ?? left);
  const [firstStep] = stepsOf(first);
  // As when it deletes its saves at the end, or never loads them.
  const showsNothing = whole.end.code !== 0 || stepsOf(whole)[0] === firstStep;
  const needed = parts.filter(
    ({ paths }) => showsNothing && paths.some((path) => isRepeated(path) || reads.includes(path)),
  );
  const used = parts.filter(
    (part) => !needed.includes(part) && part.paths.some((path) => state.has(path) && touched.has(path)),
  );
  needed.push(...used.splice(MOST_PARTS_TRIED));
  let rest = state;
  for (const part of used) {
    const own = new Set(part.paths);
    const fewer = partOf(rest, (path) => !own.has(path));
    const { outcome, after } = await restartOn(fewer);
    // A cache is made again just as it was. A save is not, and neither is a split that is drawn anew.
    const isLost = (path: string) => own.has(path) && reads.includes(path) && (after.has(path) || isRepeated(path));
    if (outcome === whole.outcome && !changedPaths(state, after).some(isLost)) rest = fewer;
    else needed.push(part);
  }

  const holdsNothingElse = [...state].every(([path, entry]) => isElsewhere(path) || sizeOf(entry) === 0);
  const holdsBytes = ({ paths }: Part) => paths.some((path) => sizeOf(state.get(path)) > 0);
  const saves = needed.length === 0 && holdsNothingElse && showsNothing ? parts.filter(holdsBytes) : needed;
  return saves.length > 0 ? foldersOf(saves, leftovers) : undefined;
}

function partsOf(paths: string[], state: State): Part[] {
  const folderOf = (path: string): string => {
    const parent = dirname(path);
    return existsSync(parent) || basename(parent) === TEMPORARY_FOLDER ? parent : folderOf(parent);
  };
  const keyOf = (path: string) => {
    const entry = entryOf(path, folderOf(path));
    return entry === path && state.get(path)?.type !== "folder" ? `${folderOf(path)}/` : patternOf(entry);
  };
  return [...groupBy(paths, keyOf).values()].map((own) => ({ folder: folderOf(own[0] as string), paths: own }));
}

/** The entry of the folder that is the path, or holds it. */
const entryOf = (path: string, folder: string) => join(folder, relative(folder, path).split("/")[0] as string);

/** A save's neighbours count too, such as its temporary name or the best one. A folder of other things does not. */
function foldersOf(saves: Part[], { state, head }: Left): SavedFolders {
  const folders = [...new Set(saves.map(({ folder }) => folder))];
  const names = new Set(saves.flatMap(({ paths }) => paths.map((path) => patternOf(basename(path)))));
  const belongs = (path: string) =>
    names.has(patternOf(basename(path))) || metricFormatOf(head(state.get(path))) !== undefined;
  const others = folders.flatMap((folder) => {
    const files = [...state.keys()].filter((path) => isUnder(path, folder) && sizeOf(state.get(path)) > 0);
    const entries = [...groupBy(files, (path) => entryOf(path, folder))];
    return entries.flatMap(([entry, own]) => (own.includes(entry) || own.some(belongs) ? [] : entry));
  });
  return Object.fromEntries([...others.map((path) => [path, false]), ...folders.map((path) => [path, true])]);
}
