import { mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { eachSettled } from "../base/concurrency.ts";
import { pathInside, type Storage, type StoredObject } from "./storage.ts";
import { filesUnder } from "./walk.ts";

const FILES_AT_ONCE = 16;

export function eachFile<File, Result>(
  files: Iterable<File> | AsyncIterable<File>,
  move: (file: File) => Promise<Result>,
): Promise<Result[]> {
  return eachSettled(files, FILES_AT_ONCE, move);
}

/** Uploads every file under a folder, and returns their keys and sizes. */
export async function uploadFolder(folder: string, storage: Storage): Promise<{ key: string; size: number }[]> {
  return eachFile(await filesUnder(folder), async ({ key, stats }) => {
    await storage.upload(join(folder, key), key);
    return { key, size: Number(stats.size) };
  });
}

export async function downloadObjects(
  storage: Storage,
  objects: readonly StoredObject[],
  folder: string,
  nameOf = (key: string) => key,
): Promise<void> {
  const files = objects.map((object) => ({ object, path: pathInside(folder, nameOf(object.key)) }));
  for (const parent of new Set([folder, ...files.map(({ path }) => dirname(path))]))
    await mkdir(parent, { recursive: true });
  await eachFile(files, ({ object, path }) => storage.download(object, path));
}
