import { listed } from "../../base/wording.ts";
import type { Kept } from "../../hosts/set-aside.ts";
import type { PartialProtection } from "../../sweep/outcome.ts";

const NO_MOUNTS = "This system gives no private mounts, so";

/** What a sweep cannot protect here. */
export function describeProtection(protection: PartialProtection): string {
  if (protection.by === "setting aside")
    return `${NO_MOUNTS} the files of ${protection.folder} wait in ${protection.shelf} until the sweep ends. It cannot protect the rest of ${protection.workingFolder}: what the program writes there stays. Let no other job use the folder meanwhile.`;
  const { folder, shared, isGuarded } = protection;
  const uncopied = shared.length > 0 ? `${listed(shared)} (too large to copy), or ` : "";
  const limit = isGuarded
    ? `Changes to your files through ${uncopied}an absolute path are refused. It cannot protect you from new files that are made that way, or files elsewhere.`
    : `It cannot protect what the program reaches through ${uncopied}an absolute path.`;
  return `${NO_MOUNTS} the program runs in a copy of ${folder}. ${limit}`;
}

export function describeKept({ folder, at, are }: Kept): string {
  if (are === "later")
    return `${at} holds what was found in ${folder} during a sweep, and may not be the sweep's own. Look through it, and then remove it.`;
  return `Both copies are kept: ${at} holds what ${folder} held before a sweep, and ${folder} is as it was found. If no sweep is running, keep the one that you want.`;
}
