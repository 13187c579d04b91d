// Does it end with the same checkpoints?
import { basename, dirname } from "node:path";
import { groupBy } from "../../base/group-by.ts";
import { patternOf } from "../../base/names.ts";
import type { Inside } from "../../history/inside.ts";
import type { KeptDiffers } from "../problem.ts";
import { differences, type Source } from "./answer.ts";
import { matters } from "./saves.ts";

/** A run with other scores may have its best checkpoint beside the newest, where the reference has both in one. */
const SPARE_FOR_THE_BEST = 1;

/**
 * After a resume, the same checkpoints must be kept. If the restart has other values or names its files in another
 * way, it may keep other ones, but no more of them.
 */
export const compareKept: Source = ({ run: { inside }, kill, apart, expectation }, earlier) => {
  const { reference, read, invariants } = expectation;
  // A kill in the middle of a save or a clean-up may leave a file behind, through no fault of the restart.
  if (!kill.save || inside.saves.size === 0 || invariants || (apart && apart !== "allowed")) return [];
  const valuesAgree = !apart && !earlier.some(({ is }) => is === "different");
  const namesAlike = savedBy(inside, read).every((path) => reference.inside.saves.has(path));
  return differences((valuesAgree && namesAlike ? compareNames : compareCounts)(inside, reference.inside, read));
};

const savedBy = ({ saves }: Inside, read: Set<string>) =>
  [...saves].flatMap(([path, values]) => (matters(path, values, read) ? path : []));

/** A link such as `best` must lead to the same checkpoint too. */
function compareNames(run: Inside, reference: Inside, read: Set<string>): KeptDiffers | undefined {
  if (!run.kept || !reference.kept) return undefined;
  const saved = savedBy(reference, read);
  const sorts = new Set(saved.map(patternOf));
  const names = new Set(saved.flatMap((path) => path.split("/")));
  const pointers = reference.kept.links?.filter(({ target }) => names.has(basename(target))) ?? [];
  const asText = ({ path, target }: (typeof pointers)[number]) => `${path} -> ${basename(target)}`;
  const links = run.kept.links?.filter((link) => pointers.some(({ path }) => path === link.path)) ?? [];
  const kept = new Set([...run.kept.paths.filter((path) => sorts.has(patternOf(path))), ...links.map(asText)]);
  const known = new Set([...reference.kept.paths, ...pointers.map(asText)]);
  const extra = [...kept].filter((each) => !known.has(each));
  // A save that an earlier life wrote may hold the same under names that were drawn at random.
  const knownSorts = new Set([...known].map(patternOf));
  const strangers = run.kept.paths.filter((path) => !knownSorts.has(patternOf(path)));
  const withStrangers = new Set(strangers.map((path) => dirname(path)));
  const hasOtherName = (path: string) => dirname(path) !== "." && withStrangers.has(dirname(path));
  const wanted = [...saved.filter((path) => !hasOtherName(path)), ...pointers.map(asText)];
  const missing = wanted.filter((each) => !kept.has(each));
  return extra.length + missing.length > 0 ? { kind: "diverged", subject: "kept", extra, missing } : undefined;
}

/** Only a sort of file that the reference was seen to delete has a limit. */
function compareCounts(run: Inside, reference: Inside, read: Set<string>): KeptDiffers | undefined {
  const known = reference.kept?.paths ?? [];
  const isKept = new Set(known);
  const gone = reference.superseded.flatMap(({ path }) => (isKept.has(path) ? [] : path));
  const deletedBySort = groupBy(gone, patternOf);
  for (const [sort, left] of groupBy(savedBy(reference, read), patternOf)) {
    const isOfSort = (path: string) => patternOf(path) === sort;
    const deleted = deletedBySort.get(sort) ?? [];
    if (!reference.kept || deleted.length === 0) continue;
    // A restart that saves into a folder of its own, as Lightning's does, has its own limit there.
    const folder = sharedFolderOf([...left, ...deleted]);
    const checkpointsIn = (paths: string[]) =>
      new Set(paths.flatMap((path) => (isOfSort(path) && path.startsWith(folder) ? entryIn(folder, path) : [])));
    const [got, wanted] = [checkpointsIn(run.kept?.paths ?? []), checkpointsIn(known)];
    if (got.size <= wanted.size + SPARE_FOR_THE_BEST) continue;
    const extra = [...got].filter((each) => !wanted.has(each));
    return { kind: "diverged", subject: "kept", extra, missing: [], counts: { got: got.size, wanted: wanted.size } };
  }
  return undefined;
}

const entryIn = (folder: string, path: string) => folder + path.slice(folder.length).split("/")[0];

/** With its closing slash, or empty. */
function sharedFolderOf(paths: string[]): string {
  let folder = paths[0]?.replace(/[^/]*$/, "") ?? "";
  while (!paths.every((path) => path.startsWith(folder))) folder = folder.replace(/[^/]*\/$/, "");
  return folder;
}
