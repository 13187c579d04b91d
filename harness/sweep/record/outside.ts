// What an undisturbed run did beyond its checkpoint.
import { existsSync, statSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { groupBy } from "../../base/group-by.ts";
import { patternOf } from "../../base/names.ts";
import { eventsOf } from "../../history/events.ts";
import { isUnder } from "../media/listing.ts";
import { homeOf } from "../options.ts";
import type { Life } from "../plan/life.ts";
import type { Rig } from "../run/rig.ts";
import type { Run } from "../run/run-once.ts";

const MOST_KINDS_WATCHED = 200;

function filesWrittenBy({ end }: Run): [path: string, times: number][] {
  const isNoFile = (path: string) => ["/dev", "/proc", `${homedir()}/.cache`].some((folder) => isUnder(path, folder));
  return Object.entries(end.writesElsewhere ?? {}).filter(([path]) => !isNoFile(path) && !path.includes("__pycache__"));
}

/** Each kind of file that it wrote outside its checkpoint, and whether it did so more than once, as a save does. */
export function kindsWrittenOutside(run: Run, { medium }: Rig): Record<string, boolean> {
  // A logger looks for its file too, but only to see whether it needs a header.
  const metricFiles = new Set(eventsOf(run.history, "metric-row").map(({ file }) => join(medium.workingFolder, file)));
  const written = filesWrittenBy(run).filter(([path]) => !metricFiles.has(path));
  const kinds = [...groupBy(written, ([path]) => patternOf(path))].slice(0, MOST_KINDS_WATCHED);
  return Object.fromEntries(kinds.map(([kind, files]) => [kind, files.length > 1 || (files[0]?.[1] ?? 0) > 1]));
}

/** Whether every run finds the same file at this path, and not one of its own. */
export function isShared(path: string, { medium }: Rig): boolean {
  const isInWorkingFolder = isUnder(path, medium.workingFolder) && medium.protection.by !== "setting aside";
  return !isInWorkingFolder && !isUnder(path, medium.root) && !path.includes("/.spotcheck-tmp/") && existsSync(path);
}

/** The real files that it wrote. Temporary ones have random names, and are gone. */
export function sharedFilesOf(run: Run, rig: Rig): string[] {
  const isTemporary = (path: string) => isUnder(path, tmpdir()) && !isUnder(path, rig.medium.workingFolder);
  return filesWrittenBy(run).flatMap(([path]) => (isShared(path, rig) && !isTemporary(path) ? path : []));
}

/** A file or object of the user's that it read, and of a kind that it went on to write: a checkpoint that was there. */
export function earlierCheckpointOf(run: Run, { changes }: Life, { options }: Rig): string | undefined {
  const isWhole = homeOf(options) === "working folder";
  const isFile = (path: string) => existsSync(path) && statSync(path).isFile();
  const local = isWhole ? (run.end.reads ?? []).filter((path) => isFile(join(options.cwd, path))) : [];
  const written = new Set(changes.flatMap(({ paths }) => paths.map(patternOf)));
  return [...local, ...run.objectsRead].find((path) => written.has(patternOf(path)));
}
