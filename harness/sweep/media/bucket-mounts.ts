// The checkpoint folder as a mounted bucket. The `mounts` soak compares these rules with the real mounts, call by call.
import { existsSync, lstatSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { SetupError } from "../../base/errors.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import type { MountRules } from "../../hosts/world.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import type { Plugin } from "../run/plugin.ts";
import type { Listing } from "./listing.ts";

export type Storage = NonNullable<SweepOptions["storage"]>;

export interface BucketMount extends MountRules {
  name: string;
  keepsEmptyFolders: boolean;
}

export const BUCKET_MOUNTS: Record<Storage, BucketMount> = {
  // On a general purpose bucket, with --allow-overwrite and --allow-delete.
  mountpoint: {
    name: "Mountpoint",
    publishesOnSync: true,
    keepsEmptyFolders: false,
    errors: {
      "renaming a file": "ENOSYS",
      "renaming a folder": "EPERM",
      "renaming an empty folder": "EPERM",
      "renaming across the mount's edge": "EXDEV",
      "appending to a finished file": "EPERM",
      "opening a finished file to change it": "EPERM",
      "opening a file for synchronous writes": "EINVAL",
      "writing to a finished file": "EBADF",
      "writing out of order": "EINVAL",
      "writing after a sync": "EIO",
      "reserving room": "EOPNOTSUPP",
      "setting the size of a file that is being written": null,
      "using a file that is being written": "EPERM",
      "overwriting a file that is being read": "EPERM",
      "changing a finished file's mode, times or size": "EPERM",
      "setting an extended attribute": "EOPNOTSUPP",
      "making a symbolic link": "EPERM",
      "making a hard link": "EPERM",
      "making a special file": "EINVAL",
      "removing a full folder": "EPERM",
      "removing a folder whose files are gone": "ENOENT",
    },
  },
  // On a flat bucket, with the default flags. Its streaming writes finish an object only as the file is closed.
  gcsfuse: {
    name: "Cloud Storage FUSE",
    publishesOnSync: false,
    keepsEmptyFolders: true,
    errors: {
      "renaming a folder": "EMFILE",
      "renaming across the mount's edge": "EXDEV",
      "setting an extended attribute": "EOPNOTSUPP",
      "making a hard link": "EPERM",
      "making a special file": "EOPNOTSUPP",
    },
  },
};

export const bucketMounts: Plugin = async ({ options: { storage }, exchange, runner }) => {
  if (!storage) return { attach: async () => ({}) };
  if (!(await runner).traces)
    throw new SetupError(
      "--storage answers a program's system calls, and this system cannot trace them. Sweep on Linux.",
    );
  const mount = BUCKET_MOUNTS[storage];
  return {
    async attach({ launch }) {
      const uploads = scratchFolder("uploads", exchange);
      const errors = launch.isRefusedNothing ? {} : mount.errors;
      return {
        amend: (request) => ({ ...request, bucketMount: { errors, publishesOnSync: mount.publishesOnSync, uploads } }),
        published(listing) {
          const inBucket = withoutUnfinished(listing, join(uploads, "unfinished.json"));
          return mount.keepsEmptyFolders ? inBucket : withoutEmptyFolders(inBucket);
        },
        release: () => removeFolder(uploads),
      };
    },
  };
};

/** python/supervisor/uploads.py lists each file that is being written, with a copy of what it held before. */
function withoutUnfinished(listing: Listing, list: string): Listing {
  const unfinished: Record<string, string | null> = existsSync(list) ? JSON.parse(readFileSync(list, "utf8")) : {};
  const inBucket = new Map(listing);
  for (const [path, file] of Object.entries(unfinished)) {
    if (file) inBucket.set(path, { file, stats: lstatSync(file, { bigint: true }) });
    else inBucket.delete(path);
  }
  return inBucket;
}

function withoutEmptyFolders(listing: Listing): Listing {
  const holders = new Set<string>();
  const kept = [...listing].reverse().filter(([path, listed]) => {
    const isEmpty = listed !== "deleted" && listed.stats.isDirectory() && !listed.emptied && !holders.has(path);
    if (!isEmpty) holders.add(dirname(path));
    return !isEmpty;
  });
  return new Map(kept.reverse());
}
