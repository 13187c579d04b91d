import { groupBy } from "../../base/group-by.ts";
import { patternOf } from "../../base/names.ts";
import { holds, type State, sizeOf } from "../media/state.ts";
import type { Action } from "./crash-point.ts";
import type { Life, PlacedChange } from "./life.ts";

export interface Step extends PlacedChange {
  readonly before: State;
  readonly action: Action;
}

/** The changes that make one checkpoint. Those of a background save have steps of training between them. */
export interface Save {
  readonly changes: readonly Step[];
  /** The kinds of file that it left written. Logs and metric files are not among them. */
  readonly files: string[];
  /** The size of the largest of those. */
  readonly bytes: number;
}

/** The kinds of file that restarts were seen to read, or "all" where that cannot be seen. */
export type FilesRead = ReadonlySet<string> | "all";

/** A life's saves. Adding to a log is no change of state, unless restarts read that log. */
export function savesOf(life: Life, read: FilesRead, hasLinesForEachStep = true): Save[] {
  const steps = life.changes.map((change, index): Step => {
    const before = life.changes[index - 1]?.state ?? life.start;
    return { ...change, before, action: actionOf(change, before) };
  });
  const logs = logsOf(steps, life.start);
  const isRead = (path: string) => read === "all" || read.has(patternOf(path));
  const matters = ({ paths, before }: Step) =>
    paths.some((path) => !logs.has(path) || sizeOf(before.get(path)) === 0 || isRead(path));
  const bursts = joinRanks(burstsOf(steps.filter(matters)));
  const groups = joinBackground(hasLinesForEachStep ? bursts : bursts.flatMap((burst) => splitRepeats(burst, steps)));

  return groups.map((changes) => {
    const { state } = changes.at(-1) as Step;
    const written = changes.flatMap(({ paths }) => paths).filter((path) => sizeOf(state.get(path)) > 0);
    const isOnlyALog = (path: string) => logs.has(path) && (read === "all" || !isRead(path));
    const files = written.filter((path) => !isOnlyALog(path) && !life.metricFiles.has(path));
    const bytes = files.reduce((largest, path) => Math.max(largest, sizeOf(state.get(path))), 0);
    return { changes, files: [...new Set(files.map(patternOf))], bytes };
  });
}

function actionOf({ state, paths, verb }: PlacedChange, before: State): Action {
  const gone = paths.find((path) => !holds(state, path));
  const made = paths.find((path) => holds(state, path));
  if (gone && made) return { did: "renaming", path: made, from: gone };
  if (gone) return { did: "deleting", path: gone, verb };
  const path = paths.findLast((each) => holds(state, each)) as string;
  return { did: holds(before, path) ? "writing" : "creating", path, verb };
}

const grows = ({ state, before }: Step, path: string) => sizeOf(state.get(path)) > sizeOf(before.get(path));

/** A log is a file that only ever grows, and does so after several steps. */
function logsOf(steps: Step[], start: State): Set<string> {
  const touches = steps.flatMap((step) => step.paths.map((path) => ({ ...step, path })));
  const isLog = ([path, own]: [string, Step[]]) => {
    const later = start.has(path) ? own : own.slice(1);
    const appends = later.every((step) => step.action.did === "writing" && grows(step, path));
    const moments = new Set(later.map(momentOf)).size;
    // A background thread may take that long over one checkpoint, but it is then done with the file.
    const lasts = !own.some(({ background }) => background) || own.at(-1)?.reached === steps.at(-1)?.reached;
    return appends && moments > 1 && lasts;
  };
  return new Set([...groupBy(touches, ({ path }) => path)].filter(isLog).map(([path]) => path));
}

const momentOf = ({ reached, printed }: Step) => (reached < 0 ? `${printed} bytes` : reached);

/** Changes with no step between them. With no steps at all to go by, any output parts two bursts. */
function burstsOf(steps: Step[]): Step[][] {
  const hasSteps = steps.some(({ reached }) => reached >= 0);
  return [...groupBy(steps, (step) => (hasSteps ? step.reached : step.printed)).values()];
}

/**
 * Only the rank that prints a step saves in order with that line. Another may write its shard just before it, or just
 * after the next. So the changes on two sides of one line are one save, unless the same ranks made both.
 */
function joinRanks(bursts: Step[][]): Step[][] {
  const ranksIn = (burst: Step[]) => String([...new Set(burst.flatMap(({ rank }) => rank ?? []))].sort());
  const joined: Step[][] = [];
  for (const burst of bursts) {
    const earlier = joined.at(-1) ?? [];
    const isNext = earlier[0]?.reached === (burst[0] as Step).reached - 1;
    const [before, after] = [ranksIn(earlier), ranksIn(burst)];
    if (isNext && before && after && before !== after) earlier.push(...burst);
    else joined.push([...burst]);
  }
  return joined;
}

/** Where lines are few, several saves can lie between two of them. The next begins as the first did. */
function splitRepeats(burst: Step[], all: Step[]): Step[][] {
  const created = all.flatMap(({ action }) => (action.did === "creating" ? action.path : []));
  const creations = groupBy(created, (path) => path);
  // Shards are numbered too, but their names come again in each save.
  const isNumberedOnce = (path: string) => creations.get(path)?.length === 1 && path.match(/\d+/g)?.length === 1;
  const beginsAnew = (step: Step, first: Step) => {
    const { did, path } = step.action;
    if (path === first.action.path)
      return did === "creating" || (did === "writing" && sizeOf(step.state.get(path)) === 0);
    return did === "creating" && patternOf(path) === patternOf(first.action.path) && isNumberedOnce(path);
  };
  const saves: Step[][] = [];
  for (const step of burst) {
    const current = saves.at(-1);
    const repeated = current?.find((earlier) => beginsAnew(step, earlier));
    // What comes before the first save, such as a file of settings, is not part of it.
    const start = repeated && current ? current.indexOf(repeated) : -1;
    if (current && start > 0 && saves.length === 1) saves.push(current.splice(start));
    if (current && (start < 0 || (start > 0 && saves.at(-1) === current))) current.push(step);
    else saves.push([step]);
  }
  return saves;
}

/** A background save is finished when its last write is. The next one often waits for that, and begins at once. */
function joinBackground(bursts: Step[][]): Step[][] {
  const saves: Step[][] = [];
  for (const burst of bursts) {
    const current = saves.at(-1);
    if (!current || !goesOn(current, burst[0] as Step)) {
      saves.push([...burst]);
      continue;
    }
    const next = burst.findIndex(beginsSomething);
    current.push(...(next < 0 ? burst : burst.slice(0, next)));
    if (next >= 0) saves.push(burst.slice(next));
  }
  return saves;
}

const entryOf = (path: string) => path.split("/")[0] as string;

/** It makes a new entry of the checkpoint folder, or begins to write an old one anew. */
function beginsSomething({ action: { did, path }, before, state }: Step): boolean {
  if (path.includes("/")) return false;
  return did === "creating" || (did === "writing" && sizeOf(state.get(path)) <= sizeOf(before.get(path)));
}

/** Whether a background thread is still at work on an entry that this save began. */
function goesOn(save: Step[], step: Step): boolean {
  const { action, background } = step;
  const entry = entryOf(action.did === "renaming" ? action.from : action.path);
  const wasBegun = save.some((earlier) => earlier.action.path === entry && beginsSomething(earlier));
  return background && wasBegun && !beginsSomething(step) && action.did !== "deleting";
}

/** Whether the program saves before it has told of any step, as it seems to if its output is held back. */
export function tellsLate(saves: Save[]): boolean {
  const isEarly = ({ changes }: Save) => changes.at(-1)?.reached === -1;
  const early = new Set(saves.filter(isEarly).flatMap(({ files }) => files));
  const later = saves.filter((save) => !isEarly(save));
  return early.size > 0 && (later.length === 0 || later.some(({ files }) => files.some((file) => early.has(file))));
}
