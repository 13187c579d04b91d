import { randomUUID } from "node:crypto";
import type { BigIntStats } from "node:fs";
import { constants } from "node:fs";
import { copyFile, link, mkdir, open, readFile, realpath, rename, rm, rmdir, stat, writeFile } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { pathToFileURL } from "node:url";
import { hasCode, ignoring, messageOf, StorageError, undefinedIfMissing } from "../base/errors.ts";
import { eachFile } from "./folders.ts";
import { pathInside, type Storage, type StoredObject } from "./storage.ts";
import { versionOf, walk } from "./walk.ts";

const PARTIAL = ".spotcheck-partial";

export class FileStorage implements Storage {
  readonly uri: string;

  constructor(readonly root: string) {
    this.uri = pathToFileURL(root).href;
  }

  at(folder: string): Storage {
    return new FileStorage(pathInside(this.root, folder));
  }

  async *list(prefix = ""): AsyncIterable<StoredObject> {
    pathInside(this.root, prefix.slice(0, prefix.lastIndexOf("/") + 1));
    // A name that is not UTF-8 is no key, so it was not stored through here.
    for await (const { key, stats } of walk(this.root, { prefix, onBadName() {} })) {
      if (!key.endsWith(PARTIAL)) yield objectOf(key, stats);
    }
  }

  stat(key: string): Promise<StoredObject | undefined> {
    return this.#on("read", key, async (path) => {
      const stats = await stat(path, { bigint: true }).catch(undefinedIfMissing);
      return stats?.isFile() ? objectOf(key, stats) : undefined;
    });
  }

  read(key: string): Promise<Buffer | undefined> {
    return this.#on("read", key, (path) => readFile(path).catch(undefinedIfMissing));
  }

  write(key: string, content: string | Buffer): Promise<void> {
    return this.#publish(key, (partial) => writeFile(partial, content), rename);
  }

  create(key: string, content: string | Buffer): Promise<boolean> {
    // Unlike a rename, a link fails if the name is taken.
    const linkIfFree = (partial: string, path: string) =>
      link(partial, path).then(
        () => flushPath(dirname(path)).then(() => true),
        (error) => (hasCode(error, "EEXIST") ? false : Promise.reject(error)),
      );
    return this.#publish(key, (partial) => writeFile(partial, content).then(() => flushPath(partial)), linkIfFree);
  }

  async flush(keys: readonly string[]): Promise<void> {
    await eachFile(keys, (key) => this.#on("flush", key, flushPath));
    // A file is found again only through the folders above it, any of which may be new.
    const folders = new Set<string>();
    for (const key of keys)
      for (let at = dirname(pathInside(this.root, key)); !folders.has(at); at = dirname(at)) folders.add(at);
    await this.#on("flush", "", () => eachFile(folders, flushPath));
  }

  upload(file: string, key: string): Promise<void> {
    return this.#publish(key, (partial) => copyFile(file, partial, constants.COPYFILE_FICLONE), rename);
  }

  download({ key, version }: StoredObject, file: string): Promise<void> {
    return this.#on("read", key, async (path) => {
      await copyFile(path, file, constants.COPYFILE_FICLONE);
      if ((await this.stat(key))?.version !== version) throw new Error("it was replaced while being read");
    });
  }

  deleteFolder(folder: string): Promise<void> {
    return this.#on("delete", folder, (path) => rm(path, { recursive: true, force: true, maxRetries: 3 }));
  }

  async delete(keys: readonly string[]): Promise<void> {
    const folders = new Set<string>();
    await eachFile(keys, (key) =>
      this.#on("delete", key, async (path) => {
        if (!(await this.#holds(dirname(path)))) return;
        await rm(path, { force: true });
        folders.add(dirname(path));
      }),
    );
    // S3 has no empty folders, so none are left here either.
    for (const start of folders) {
      try {
        for (let folder = start; folder !== this.root; folder = dirname(folder)) await rmdir(folder);
      } catch {}
    }
  }

  /** Whether a folder is here, and no link leads to it. Nothing here makes links, so someone moved that folder to keep it. */
  async #holds(folder: string): Promise<boolean> {
    const real = await realpath(folder).catch(undefinedIfMissing);
    return real !== undefined && real === join(await realpath(this.root), relative(this.root, folder));
  }

  #publish<T>(
    key: string,
    fill: (partial: string) => Promise<void>,
    place: (partial: string, path: string) => Promise<T>,
  ): Promise<T> {
    return this.#on("write", key, async (path) => {
      await mkdir(dirname(path), { recursive: true });
      const partial = join(dirname(path), randomUUID() + PARTIAL);
      try {
        await fill(partial);
        return await place(partial, path);
      } finally {
        await rm(partial, { force: true });
      }
    });
  }

  async #on<T>(verb: string, key: string, action: (path: string) => Promise<T>): Promise<T> {
    const path = pathInside(this.root, key);
    return action(path).catch((error) => {
      throw new StorageError(`Cannot ${verb} ${path}: ${messageOf(error)}`, { cause: error });
    });
  }
}

/** Some file systems cannot flush a folder, and those above a store may be closed to this user. */
async function flushPath(path: string): Promise<void> {
  const file = await open(path).catch(ignoring("ENOENT", "EACCES", "EPERM"));
  await file
    ?.sync()
    .catch(ignoring("EINVAL", "ENOTSUP", "ENOSYS", "EROFS"))
    .finally(() => file.close());
}

function objectOf(key: string, stats: BigIntStats): StoredObject {
  return { key, size: Number(stats.size), version: versionOf(stats), modifiedAt: Number(stats.mtimeMs) };
}
