// Which of a program's lines write, read, rename and delete each file of its checkpoint.
import { basename } from "node:path";
import { patternOf } from "../../base/names.ts";
import type { Storage } from "../media/bucket-mounts.ts";
import { type State, sizeOf } from "../media/state.ts";
import type { Saved } from "./in-saves.ts";
import type { Joined } from "./join.ts";
import { type FileUse, type Notes, statementOf } from "./notes.ts";

/** What the stepped runs of one finding showed. */
export interface Scene {
  /** One for each process of a run that saved, and of a restart. */
  savers: Notes[];
  restarts: Notes[];
  /** What that restart began from, and the files that it read. */
  state: State;
  read: string[];
  saved?: Saved;
  /** The two runs beside each other, for each rank. */
  joins: Joined[];
  storage?: Storage;
  /** Where the other ranks wait for one that has died. */
  waiting?: { file: string; line: number };
  /** A path of the state, as the program sees it. */
  wholePathOf(path: string): string;
  /** A source file, as the user would name it. */
  nameOf(file: string): string;
}

const usesIn = (notes: Notes[], ...does: FileUse["does"][]) =>
  notes.flatMap(({ files }) => files.filter((use) => does.includes(use.does) && use.site.frames.length > 0));

const isWithin = (path: string, folder: string) => `${patternOf(path)}/`.startsWith(`${patternOf(folder)}/`);

/** The one in a window, since the steps around that are known, and of those the one with the most of the stack. */
function bestOf(uses: FileUse[]): FileUse | undefined {
  const worthOf = ({ step, site, does }: FileUse) =>
    2000 * Number(does !== "append") + 1000 * Number(step !== undefined) + site.library.length;
  const [best] = uses.toReversed().toSorted((a, b) => worthOf(b) - worthOf(a));
  const direct = uses.find(
    ({ site, parameter }) => parameter !== null && statementOf(site) === statementOf(best?.site),
  );
  return best && { ...best, parameter: direct?.parameter ?? null };
}

export function renamerOf({ savers, wholePathOf }: Scene, path: string): FileUse | undefined {
  return bestOf(usesIn(savers, "rename").filter((use) => isWithin(wholePathOf(path), use.path)));
}

/** It may have been written under another name, or by native code that was only given its folder. */
export function writerOf(scene: Scene, path: string): FileUse | undefined {
  const whole = scene.wholePathOf(path);
  const writes = usesIn(scene.savers, "write", "append");
  const renamer = renamerOf(scene, path);
  const before = renamer ? writes.filter(({ at }) => at <= renamer.at).slice(-20) : [];
  const isNamesake = (use: FileUse) => patternOf(basename(use.path)).includes(patternOf(basename(whole)));
  const lastPath = (before.findLast(isNamesake) ?? before.at(-1))?.path;
  return (
    bestOf(writes.filter((use) => patternOf(use.path) === patternOf(whole))) ??
    bestOf(before.filter((use) => use.path === lastPath)) ??
    bestOf(
      usesIn(scene.savers, "write", "make folder").filter(
        (use) => isWithin(whole, use.path) && use.path !== scene.wholePathOf(""),
      ),
    )
  );
}

export function readerOf({ restarts, wholePathOf }: Scene, path: string): FileUse | undefined {
  const reads = usesIn(restarts, "read");
  const whole = wholePathOf(path);
  const inFolder = reads.filter((use) => isWithin(whole, use.path)).sort((a, b) => b.path.length - a.path.length);
  return bestOf(reads.filter((use) => use.path === whole)) ?? inFolder[0];
}

export function deleterOf({ savers, restarts, wholePathOf }: Scene, path: string): FileUse | undefined {
  const deletes = usesIn([...savers, ...restarts], "delete");
  return deletes.find((use) => isWithin(wholePathOf(path), use.path) || isWithin(use.path, wholePathOf(path)));
}

/** The line at which a restart looks for its checkpoints. */
export const listerOf = ({ restarts }: Scene): FileUse | undefined => usesIn(restarts, "list")[0];

export const firstWriteIn = ({ savers }: Scene): FileUse | undefined => bestOf(usesIn(savers, "write"));

export const firstReadIn = ({ restarts }: Scene): FileUse | undefined => usesIn(restarts, "read")[0];

/** The largest file that the restart read. */
export function mainFileOf({ read, state }: Scene): string | undefined {
  const sizeAt = (path: string) => sizeOf(state.get(path));
  return (read.length > 0 ? read : [...state.keys()]).filter(sizeAt).sort((a, b) => sizeAt(b) - sizeAt(a))[0];
}

/** The packages that a call went through. */
export const librariesOf = (use: Pick<FileUse, "site"> | undefined): string[] =>
  use?.site.library.map(({ module }) => module) ?? [];

/** A numbered save that the restart writes over, though it is older than the one that it went on from. */
export function overwrittenSaveIn({ savers, restarts, state, read, wholePathOf }: Scene): string | undefined {
  const [before, after] = [savers, restarts].map((notes) => usesIn(notes, "write", "rename").map(({ path }) => path));
  const timeOf = (path: string) => state.get(path)?.mtime ?? 0;
  const isOlder = (path: string) =>
    read.some((each) => patternOf(each) === patternOf(path) && timeOf(each) > timeOf(path));
  const firstOfItsKind = (path: string) => after?.find((each) => patternOf(each) === patternOf(wholePathOf(path)));
  // Some programs write to a few names by turns.
  const kinds = (path: string) =>
    new Set(before?.filter((each) => patternOf(each) === patternOf(wholePathOf(path)))).size;
  const isOnce = (path: string) =>
    kinds(path) > [...state.keys()].filter((each) => patternOf(each) === patternOf(path)).length;
  return [...state.keys()].find((path) => isOlder(path) && firstOfItsKind(path) === wholePathOf(path) && isOnce(path));
}

export const savesInBackground = ({ savers }: Scene): boolean =>
  savers.some(({ files }) => files.some(({ does, isBackground }) => does === "write" && isBackground));
