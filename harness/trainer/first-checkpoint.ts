import { randomBytes } from "node:crypto";
import { InputError } from "../base/errors.ts";
import { copyObjects } from "../storage/between-stores.ts";
import { FileStorage } from "../storage/file-storage.ts";
import { uploadFolder } from "../storage/folders.ts";
import { listAll, type Storage, type StoredObject } from "../storage/storage.ts";
import type { RunSpec } from "./options.ts";

/** Copies a checkpoint into a new run, since the run that it came from may delete it before a retry needs it. */
export async function copyFirstCheckpoint(source: Storage, run: Storage): Promise<RunSpec["firstCheckpoint"]> {
  // Another trainer may be making a run of the same name.
  const folder = `first-checkpoint-${randomBytes(4).toString("hex")}`;
  const copy = run.at(folder);
  const files = await (source instanceof FileStorage ? uploadFolder(source.root, copy) : copyAll(source, copy));
  if (files.length === 0)
    throw new InputError(`fromCheckpoint: there is no file in ${source.uri}. Give a checkpoint's folder.`);
  await copy.flush(files.map(({ key }) => key));
  return { folder, files: Object.fromEntries(files.map(({ key, size }) => [key, size])) };
}

async function copyAll(source: Storage, copy: Storage): Promise<StoredObject[]> {
  const objects = await listAll(source);
  await copyObjects(source, objects, copy);
  return objects;
}
