import { createHash, randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, readdir, rename, rm, stat, utimes, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { lock } from "proper-lockfile";
import { StorageError, undefinedIfMissing } from "../base/errors.ts";
import { printProgress } from "../base/progress.ts";
import { downloadObjects } from "../storage/folders.ts";
import { pathInside, type Storage, type StoredObject } from "../storage/storage.ts";

// The Python client uses the same names and the same lock, so the two share a cache.
const STALE_LOCK_MS = 5000;

/**
 * Returns a folder that holds these objects under their keys. Its name is a digest of where they come from and of
 * their versions, so no two sources share one and a replaced object gets a new one. It appears by a rename, whole.
 */
export async function cached(storage: Storage, objects: StoredObject[], cacheRoot: string): Promise<string> {
  const lines = objects
    .map(({ key, size, version }) => Buffer.from(`${key}\0${size}\0${version}\n`))
    .sort(Buffer.compare);
  const name = lines
    .reduce((hash, line) => hash.update(line), createHash("sha256").update(`${storage.uri}\n`))
    .digest("hex")
    .slice(0, 32);
  const parent = join(cacheRoot, "checkpoints-v1");
  const entry = join(parent, name);
  if (await isWhole(entry, objects)) return entry;

  await mkdir(parent, { recursive: true });
  const waiting = { forever: true, factor: 1, minTimeout: 100 };
  // Losing the lock costs only a second download, since each goes to a folder of its own.
  const release = await lock(entry, {
    realpath: false,
    stale: STALE_LOCK_MS,
    update: 1000,
    retries: waiting,
    onCompromised() {},
  });
  const partial = `${entry}.partial-${randomUUID()}`;
  try {
    if (await isWhole(entry, objects)) return entry;
    for (const left of await readdir(parent)) {
      if (left.startsWith(`${name}.partial-`)) await rm(join(parent, left), { recursive: true, force: true });
    }
    await setAside(entry);
    await downloadObjects(storage, objects, partial);
    if (!(await hasSizes(partial, objects)))
      throw new StorageError(`The download from ${storage.uri} is incomplete. Try again.`);
    await stamp(partial, entry, objects);
    await rename(partial, entry).catch(async (error) => (await isWhole(entry, objects)) || Promise.reject(error));
    return entry;
  } finally {
    await rm(partial, { recursive: true, force: true });
    await release().catch(() => {});
  }
}

/** A program may have saved into the folder that it fetched, so an entry that has changed is never deleted. */
async function setAside(entry: string): Promise<void> {
  const aside = `${entry}.changed-${randomUUID()}`;
  if (await rename(entry, aside).then(() => true, undefinedIfMissing))
    printProgress(`Files in ${entry} have changed, so they are fetched again. What it held is now in ${aside}.`);
}

async function isWhole(entry: string, objects: StoredObject[]): Promise<boolean> {
  if (!(await hasSizes(entry, objects))) return false;
  if (existsSync(`${entry}.stamped`)) return hasStamps(entry, entry, objects);
  // An earlier release fetched it.
  await stamp(entry, entry, objects);
  return true;
}

async function hasSizes(folder: string, objects: StoredObject[]): Promise<boolean> {
  for (const { key, size } of objects) {
    if ((await stat(pathInside(folder, key)).catch(undefinedIfMissing))?.size !== size) return false;
  }
  return true;
}

/** Gives each file a time of its own in 2001 or 2002, which any write replaces. That spares reading gigabytes. */
async function stamp(folder: string, entry: string, objects: StoredObject[]): Promise<void> {
  try {
    for (const { key } of objects) await utimes(pathInside(folder, key), new Date(), stampOf(entry, key));
    if (await hasStamps(folder, entry, objects)) await writeFile(`${entry}.stamped`, "");
  } catch {
    // Where times cannot be set, as in a read-only cache, sizes alone decide.
  }
}

async function hasStamps(folder: string, entry: string, objects: StoredObject[]): Promise<boolean> {
  for (const { key } of objects) {
    if ((await stat(pathInside(folder, key)).catch(undefinedIfMissing))?.mtimeMs !== stampOf(entry, key) * 1000)
      return false;
  }
  return true;
}

/** In seconds. Even, since some file systems keep no finer time. */
function stampOf(entry: string, key: string): number {
  return (
    1e9 +
    2 *
      createHash("sha256")
        .update(`${basename(entry)}/${key}`)
        .digest()
        .readUIntBE(0, 3)
  );
}
