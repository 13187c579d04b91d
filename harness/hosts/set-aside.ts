// Without private mounts, a folder that a program always saves to is moved out of the way while it is swept.
// Nothing here deletes a file of the user's: their folder goes only by `rmdir`, or is kept under another name.
import { existsSync } from "node:fs";
import { mkdir, readFile, rename, rm, rmdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { glob } from "tinyglobby";
import { hasCode, ignoring } from "../base/errors.ts";
import { datedName } from "../base/names.ts";
import { removeFolder } from "./remove-folder.ts";

const NOTE = "set-aside";
const SHELF = ".spotcheck-saved";
const KEPT = ".spotcheck-kept";

/** Files that were left alone, because they may be the user's. */
export interface Kept {
  folder: string;
  at: string;
  /** `earlier` is what the folder held before a sweep, and `later` what was found in it during one. */
  are: "earlier" | "later";
}

/** Beside the folder, so that moving it there is one rename. */
export const shelfFor = (folder: string): string => folder + SHELF;

/** Where the sweep builds a state before it takes the folder's place. */
export const stagingFor = (folder: string): string => join(shelfFor(folder), "next-state");

/** Only one sweep can. The note in `scratch` has the reaper put the folder back if this process cannot. */
export async function makeShelf(folder: string, scratch: string): Promise<void> {
  await mkdir(shelfFor(folder));
  await writeFile(join(scratch, NOTE), folder);
  await writeFile(join(shelfFor(folder), "owner"), scratch);
}

export async function setAside(folder: string): Promise<void> {
  await rename(folder, join(shelfFor(folder), "files")).catch(ignoring("ENOENT"));
  await writeFile(join(shelfFor(folder), "moved"), "");
}

/** Moves the folder to a new place beside it, and returns that. Nothing, if it is missing or empty. */
export async function moveToKept(folder: string): Promise<string | undefined> {
  if (await removeIfEmpty(folder)) return undefined;
  const place = join(folder + KEPT, datedName("found"));
  await mkdir(folder + KEPT, { recursive: true });
  await rename(folder, place);
  return place;
}

/** Says whether it is gone. */
export function removeIfEmpty(folder: string): Promise<boolean> {
  return rmdir(folder).then(
    () => true,
    (error) => hasCode(error, "ENOENT"),
  );
}

/**
 * Safe to repeat, and to begin at any point of setting aside or of itself. What the folder holds is moved to make room
 * only if `isPrompt`. Later on, a real job may be training in it, and both stay where they are.
 */
export async function putBackNoted(scratch: string, isPrompt: boolean): Promise<Kept[]> {
  const folder = await readFile(join(scratch, NOTE), "utf8").catch(() => "");
  const shelf = shelfFor(folder);
  const owner = await readFile(join(shelf, "owner"), "utf8").catch(() => "");
  if (!folder || !existsSync(shelf) || (owner && owner !== scratch)) return [];

  await removeFolder(stagingFor(folder));
  const files = join(shelf, "files");
  const kept: Kept[] = [];
  const makeRoom = async () => {
    const at = isPrompt ? await moveToKept(folder) : void (await removeIfEmpty(folder));
    if (at) kept.push({ folder, at, are: "later" });
  };
  if (existsSync(join(shelf, "moved"))) await makeRoom();
  await rm(join(shelf, "moved"), { force: true });
  // A rename replaces an empty folder and no other. Another process may fill it again at any moment.
  for (let tries = isPrompt ? 20 : 1; tries > 0 && existsSync(files); tries--) {
    await rename(files, folder).catch(ignoring("ENOTEMPTY", "EEXIST", "ENOTDIR"));
    if (existsSync(files)) await makeRoom();
  }
  if (existsSync(files)) return [...kept, { folder, at: files, are: "earlier" }];
  await rm(join(shelf, "owner"), { force: true });
  await Promise.all([removeIfEmpty(shelf), removeIfEmpty(folder + KEPT), rm(join(scratch, NOTE), { force: true })]);
  return kept;
}

/** What sweeps have left beside the folders under this one. */
export async function keptUnder(top: string): Promise<Kept[]> {
  const found = await glob([`**/*${SHELF}/files`, `**/*${KEPT}`], {
    cwd: top,
    absolute: true,
    onlyDirectories: true,
    expandDirectories: false,
    followSymbolicLinks: false,
    deep: 4,
    ignore: ["**/node_modules/**"],
  });
  return found.map((path): Kept => {
    const at = path.replace(/\/$/, "");
    if (at.endsWith(KEPT)) return { folder: at.slice(0, -KEPT.length), at, are: "later" };
    return { folder: at.slice(0, -`${SHELF}/files`.length), at, are: "earlier" };
  });
}
