import { type BigIntStats, lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { SHARED_BYTES } from "./state.ts";

/** Something that a run has left, and where this process finds it. */
export type Listed =
  { file: string; stats: BigIntStats; emptied?: boolean; headers?: Record<string, string> } | "deleted";

export type Listing = Map<string, Listed>;

/** All under a folder, in order, with no link followed. An overlay marks what was deleted with a device. */
export function listFolder(root: string, isLeftOut: (path: string) => boolean = () => false): Listing {
  const listing: Listing = new Map();
  const visit = (prefix: string) => {
    const folder = join(root, prefix, "/");
    for (const name of readdirSync(folder).sort()) {
      const path = prefix + name;
      if (isLeftOut(path)) continue;
      const file = folder + name;
      const stats = lstatSync(file, { bigint: true });
      if (stats.isCharacterDevice() && stats.rdev === 0n) listing.set(path, "deleted");
      if (stats.isFile() || stats.isDirectory() || stats.isSymbolicLink()) listing.set(path, { file, stats });
      if (stats.isDirectory()) visit(`${path}/`);
    }
  };
  if (lstatSync(root, { throwIfNoEntry: false })?.isDirectory()) visit("");
  return listing;
}

/** Changes when the thing is written. */
export function stampOf(listed: Listed | undefined): string | undefined {
  if (typeof listed !== "object") return listed;
  const { dev, ino, size, mtimeNs, ctimeNs, nlink } = listed.stats;
  // Each run that links to a shared file changes that time.
  const isShared = nlink > 1n && size >= SHARED_BYTES;
  return `${dev} ${ino} ${size} ${mtimeNs} ${isShared ? "" : ctimeNs}`;
}

export const stampOfAll = (listing: Listing): string =>
  [...listing].map(([path, listed]) => `${path} ${stampOf(listed)}`).join("\n");

export function filesIn(listing: Listing): Map<string, Exclude<Listed, "deleted">> {
  const files = new Map<string, Exclude<Listed, "deleted">>();
  for (const [path, listed] of listing) if (listed !== "deleted" && listed.stats.isFile()) files.set(path, listed);
  return files;
}

export const isUnder = (path: string, folder: string): boolean =>
  `${path}/`.startsWith(`${folder.replace(/\/$/, "")}/`);
