import { isAbsolute, relative, resolve, sep } from "node:path";
import { StorageError } from "../base/errors.ts";

export interface StoredObject {
  /** Relative to the storage's root, with `/` between parts. */
  key: string;
  size: number;
  /** Changes whenever the object is replaced. */
  version: string;
  /** In epoch milliseconds. S3 gives whole seconds. */
  modifiedAt: number;
}

/** A folder on disk or a prefix in S3. An object appears whole or not at all. */
export interface Storage {
  /** Without a closing slash. */
  readonly uri: string;
  at(folder: string): Storage;
  /** Every object whose key starts with `prefix`, at any depth. */
  list(prefix?: string): AsyncIterable<StoredObject>;
  stat(key: string): Promise<StoredObject | undefined>;
  /** For small objects. Large ones go through `download`. */
  read(key: string): Promise<Buffer | undefined>;
  write(key: string, content: string | Buffer): Promise<void>;
  /** Writes only if the key is free, and says whether it was. What it writes outlasts a loss of power. */
  create(key: string, content: string | Buffer): Promise<boolean>;
  upload(file: string, key: string): Promise<void>;
  /** Returns once these objects would outlast a loss of power. */
  flush(keys: readonly string[]): Promise<void>;
  /** Fails if the object is no longer that version. The file's folder must exist. */
  download(object: StoredObject, file: string): Promise<void>;
  /** Removes a folder with all that is in it. `""` is this storage itself. */
  deleteFolder(folder: string): Promise<void>;
  /** A missing key counts as deleted. */
  delete(keys: readonly string[]): Promise<void>;
}

export async function listAll(storage: Storage, prefix?: string): Promise<StoredObject[]> {
  const objects: StoredObject[] = [];
  for await (const object of storage.list(prefix)) objects.push(object);
  return objects;
}

/** The distinct names directly under a storage, with numbers in their order. */
export async function topLevelNames(storage: Storage, prefix?: string): Promise<string[]> {
  const names = new Set((await listAll(storage, prefix)).map(({ key }) => key.split("/")[0] as string));
  return [...names].sort(new Intl.Collator("en", { numeric: true }).compare);
}

/** S3 allows `..` in a key, so every key that becomes a path passes through here. */
export function pathInside(folder: string, key: string): string {
  const path = resolve(folder, key.replace(/^\/+/, ""));
  const route = relative(folder, path);
  if (route === ".." || route.startsWith(`..${sep}`) || isAbsolute(route)) {
    throw new StorageError(`The key ${JSON.stringify(key)} points outside its folder. Rename that object.`);
  }
  return path;
}

export async function holdsAny(storage: Storage, prefix?: string): Promise<boolean> {
  for await (const _ of storage.list(prefix)) return true;
  return false;
}
