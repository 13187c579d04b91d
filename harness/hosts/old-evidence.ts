// Keeps the evidence folder from growing without bound. Only a folder that holds the mark is ever removed.
import { readdir, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { printProgress } from "../base/progress.ts";
import type { Settings } from "../model/settings.ts";
import { removeFolder } from "./remove-folder.ts";

const MARK = "removable.txt";
const EXPLANATION = "spotcheck removes this folder once enough newer ones exist. Delete this file to keep it.\n";

type Retention = Pick<Settings, "evidenceDir" | "keepEvidence">;

/** Says that nothing writes to this folder any more. One that is not there, or cannot be written, stays unmarked. */
export async function markRemovable(folder: string): Promise<void> {
  await writeFile(join(folder, MARK), EXPLANATION).catch(() => {});
}

export async function removeOldEvidence({ evidenceDir, keepEvidence }: Retention): Promise<void> {
  const marked: { folder: string; at: number }[] = [];
  for (const entry of await readdir(evidenceDir, { withFileTypes: true }).catch(() => [])) {
    const folder = join(evidenceDir, entry.name);
    const mark = entry.isDirectory() && (await stat(join(folder, MARK)).catch(() => undefined));
    if (mark) marked.push({ folder, at: mark.mtimeMs });
  }
  const old = marked.sort((a, b) => b.at - a.at).slice(keepEvidence);
  if (old.length === 0) return;
  // Another process may be removing the same ones, and no verdict should be lost over that.
  await Promise.allSettled(old.map(({ folder }) => removeFolder(folder)));
  printProgress(
    `Kept the newest ${keepEvidence} evidence folders in ${evidenceDir}, and removed ${old.length}. The keepEvidence setting changes that.`,
  );
}

export async function retireEvidence(folder: string, retention: Retention): Promise<void> {
  await markRemovable(folder);
  await removeOldEvidence(retention);
}
