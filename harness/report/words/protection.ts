import { listed } from "../../base/wording.ts";
import type { Kept } from "../../hosts/set-aside.ts";
import type { PartialProtection } from "../../sweep/outcome.ts";

/** How a sweep keeps to itself where it has no layers, and what it then cannot protect. */
export function describeProtection({ folder, shared, guards, setAside }: PartialProtection): string {
  const uncopied = shared.length > 0 ? `, such as ${listed(shared)} (too large to copy)` : "";
  const limits = {
    all: `Changes are refused to all that lies outside the copy${uncopied}.`,
    "the working folder": "It may not change that folder's real files. --unprotected lets it change any others.",
    none: `--unprotected lets it change whatever it reaches through a link or an absolute path${uncopied}.`,
  };
  const aside = setAside
    ? ` It saves to the real ${setAside.folder}, whose files wait in ${setAside.shelf} until the sweep ends. Let no other job use that folder meanwhile.`
    : "";
  return `This system gives no private mounts, so the program runs in a copy of ${folder}. ${limits[guards]}${aside}`;
}

export function describeKept({ folder, at, are }: Kept): string {
  if (are === "later")
    return `${at} holds what was found in ${folder} during a sweep, and may not be the sweep's own. Look through it, and then remove it.`;
  return `Both copies are kept: ${at} holds what ${folder} held before a sweep, and ${folder} is as it was found. If no sweep is running, keep the one that you want.`;
}
