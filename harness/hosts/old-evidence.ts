// Keeps the evidence folder from growing without bound. A folder is removed only if its mark proves that it is the
// one that spotcheck wrote, unchanged: a copy, or one that someone has added to, is the user's.
import { createHash } from "node:crypto";
import { lstatSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { hasCode, messageOf, StorageError } from "../base/errors.ts";
import { printProgress } from "../base/progress.ts";
import type { Settings } from "../model/settings.ts";
import { removeFolder } from "./remove-folder.ts";

const MARK = "removable.txt";

type Retention = Pick<Settings, "evidenceDir" | "keepEvidence">;

/** Makes a folder of this name, or with a number added if that is taken. */
export function makeNewFolder(wanted: string): string {
  try {
    mkdirSync(dirname(wanted), { recursive: true });
    return inFreePlace(wanted, "", mkdirSync);
  } catch (cause) {
    throw new StorageError(`Cannot write the history in ${wanted}: ${messageOf(cause)}`, { cause });
  }
}

/** Writes `report.html`, or with a number added if that is taken, and leaves the folder as removable as it was. */
export function addPage(folder: string, html: string): string {
  const wasRemovable = isAsMarked(folder);
  mkdirSync(folder, { recursive: true });
  const page = inFreePlace(join(folder, "report"), ".html", (path) => writeFileSync(path, html, { flag: "wx" }));
  if (wasRemovable) markRemovable(folder);
  return page;
}

/** Says that nothing writes to this folder any more. One that is not there, or cannot be written, stays unmarked. */
export function markRemovable(folder: string): void {
  try {
    writeFileSync(join(folder, MARK), markOf(folder));
  } catch {}
}

export async function removeOldEvidence({ evidenceDir, keepEvidence }: Retention): Promise<void> {
  const entries = await readdir(evidenceDir, { withFileTypes: true }).catch(() => []);
  const marked = entries
    .filter((entry) => entry.isDirectory())
    .flatMap(({ name }) => readMark(join(evidenceDir, name)) ?? []);
  const old = marked
    .sort((a, b) => b.at - a.at)
    .slice(keepEvidence)
    .filter(({ folder }) => isAsMarked(folder));
  if (old.length === 0) return;
  // Another process may be removing the same ones, and no verdict should be lost over that.
  await Promise.allSettled(old.map(({ folder }) => removeFolder(folder)));
  printProgress(
    `Kept the newest ${keepEvidence} evidence folders in ${evidenceDir}, and removed ${old.length}. The keepEvidence setting changes that.`,
  );
}

export async function retireEvidence(folder: string, retention: Retention): Promise<void> {
  markRemovable(folder);
  await removeOldEvidence(retention);
}

const headingOf = (folder: string) =>
  `spotcheck removes ${basename(folder)} once enough newer folders exist. To keep it, delete this file, or rename or change the folder.\n`;

function markOf(folder: string): string {
  const hash = createHash("sha256");
  const add = (under: string) => {
    for (const name of readdirSync(join(folder, under)).sort()) {
      const path = join(under, name);
      if (path === MARK) continue;
      const stats = lstatSync(join(folder, path));
      hash.update(stats.isDirectory() ? `${path}\0` : `${path}\0${stats.size} ${stats.mtimeMs}\0`);
      if (stats.isDirectory()) add(path);
    }
  };
  add("");
  return `${headingOf(folder)}${hash.digest("hex")}\n`;
}

function readMark(folder: string): { folder: string; text: string; at: number } | undefined {
  try {
    const stats = lstatSync(join(folder, MARK));
    const text = stats.isFile() ? readFileSync(join(folder, MARK), "utf8") : "";
    return text.startsWith(headingOf(folder)) ? { folder, text, at: stats.mtimeMs } : undefined;
  } catch {
    return undefined;
  }
}

function isAsMarked(folder: string): boolean {
  try {
    const mark = readMark(folder);
    return mark !== undefined && mark.text === markOf(folder);
  } catch {
    return false;
  }
}

/** `create` must fail if its path is taken. */
function inFreePlace(stem: string, ending: string, create: (path: string) => unknown): string {
  for (let number = 1; ; number++) {
    const path = `${stem}${number === 1 ? "" : `-${number}`}${ending}`;
    try {
      create(path);
      return path;
    } catch (error) {
      if (!hasCode(error, "EEXIST")) throw error;
    }
  }
}
