import { existsSync } from "node:fs";
import { mkdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { removeFolder } from "./remove-folder.ts";

export const SET_ASIDE_NOTE = "set-aside";

/** Beside the folder, so that moving it there is one rename. */
export const shelfFor = (folder: string): string => `${folder}.spotcheck-saved`;

/** Moves a user's folder out of the way. The note in `scratch` has the reaper put it back if this process cannot. */
export async function setAside(folder: string, scratch: string): Promise<void> {
  await writeFile(join(scratch, SET_ASIDE_NOTE), folder);
  await mkdir(shelfFor(folder), { recursive: true });
  if (existsSync(folder)) await rename(folder, join(shelfFor(folder), "files"));
  await writeFile(join(shelfFor(folder), "moved"), "");
}

/** Safe to repeat, and to begin at any point of `setAside` or of itself: the folder is removed only while it is surely ours. */
export async function putBack(folder: string): Promise<void> {
  const files = join(shelfFor(folder), "files");
  const moved = join(shelfFor(folder), "moved");
  if (existsSync(files) || existsSync(moved)) await removeFolder(folder);
  await rm(moved, { force: true });
  if (existsSync(files)) await rename(files, folder);
  await rm(shelfFor(folder), { recursive: true, force: true });
}

export async function putBackNoted(scratch: string): Promise<void> {
  const folder = await readFile(join(scratch, SET_ASIDE_NOTE), "utf8").catch(() => "");
  if (folder) await putBack(folder);
}
