// What an undisturbed run did beyond its checkpoint.

import { existsSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { groupBy } from "../../base/group-by.ts";
import { patternOf } from "../../base/names.ts";
import { eventsOf } from "../../history/events.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import { isUnder } from "../media/listing.ts";
import type { Places } from "../media/media.ts";
import { homeOf } from "../options.ts";
import type { Life } from "../plan/life.ts";
import type { Run } from "../run/order.ts";

const MOST_KINDS_WATCHED = 200;

/** Each file that it wrote outside its checkpoint, and how often it wrote it anew. */
export function filesWrittenBy({ end }: Pick<Run, "end">, { exchange }: Places): [path: string, times: number][] {
  const isNoFile = (path: string) => ["/dev", "/proc", exchange].some((folder) => isUnder(path, folder));
  return Object.entries(end.writesElsewhere ?? {}).filter(([path]) => !isNoFile(path) && !path.includes("__pycache__"));
}

/** The same as a user would name them, caches aside. */
export const namesWrittenBy = (run: Run, places: Places): string[] =>
  filesWrittenBy(run, places).flatMap(([path]) =>
    path.includes("/.cache/") ? [] : path.replace(`${places.workingFolder}/`, ""),
  );

/** Each kind among those files, and whether it was written more than once, as a save is. */
export function kindsOf(written: [path: string, times: number][]): [kind: string, isRepeated: boolean][] {
  const kinds = [...groupBy(written, ([path]) => patternOf(path))];
  return kinds.map(([kind, files]) => [kind, files.length > 1 || (files[0]?.[1] ?? 0) > 1]);
}

/** The kinds of file whose absence could explain a restart's problem. */
export function kindsWrittenOutside(run: Run, places: Places): Record<string, boolean> {
  // A logger looks for its file too, but only to see whether it needs a header.
  const metricFiles = new Set(eventsOf(run.history, "metric-row").map(({ file }) => join(places.workingFolder, file)));
  const written = filesWrittenBy(run, places).filter(([path]) => !metricFiles.has(path) && !path.includes("/.cache/"));
  return Object.fromEntries(kindsOf(written).slice(0, MOST_KINDS_WATCHED));
}

/** Whether every run finds the same file at this path, and not one of its own. That takes `--unprotected`. */
export function isShared(path: string, { protection, root, scratch }: Places): boolean {
  if (protection.by === "layers" || protection.guards === "all") return false;
  return ![root, scratch].some((folder) => isUnder(path, folder)) && existsSync(path);
}

/** The real files that it wrote. */
export const sharedFilesOf = (run: Run, places: Places): string[] =>
  filesWrittenBy(run, places).flatMap(([path]) => (isShared(path, places) ? path : []));

/** A file or object of the user's that it read, and of a kind that it went on to write: a checkpoint that was there. */
export function earlierCheckpointOf(run: Run, { changes }: Life, options: SweepOptions): string | undefined {
  const isWhole = homeOf(options) === "working folder";
  const isFile = (path: string) => existsSync(path) && statSync(path).isFile();
  const local = isWhole ? (run.end.reads ?? []).filter((path) => isFile(resolve(options.cwd, path))) : [];
  const written = new Set(changes.flatMap(({ paths }) => paths.map(patternOf)));
  return [...local, ...run.objectsRead].find((path) => written.has(patternOf(path)));
}
