import { mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import pMap from "p-map";
import { pathInside, type Storage, type StoredObject } from "./storage.ts";
import { walk } from "./walk.ts";

const FILES_AT_ONCE = 16;

/** After a failure no new file starts, and those in flight end first, so the caller may clean up at once. */
export async function eachFile<File, Result>(
  files: Iterable<File> | AsyncIterable<File>,
  move: (file: File) => Promise<Result>,
): Promise<Result[]> {
  const running = new Set<Promise<unknown>>();
  const tracked = (file: File) => {
    const work = move(file);
    running.add(work);
    return work.finally(() => running.delete(work));
  };
  return pMap(files, tracked, { concurrency: FILES_AT_ONCE }).finally(() => Promise.allSettled(running));
}

/** Uploads every file under a folder, and returns their keys and sizes. */
export function uploadFolder(folder: string, storage: Storage): Promise<{ key: string; size: number }[]> {
  return eachFile(walk(folder), async ({ key, stats }) => {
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
