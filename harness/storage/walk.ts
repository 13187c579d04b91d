import { isUtf8 } from "node:buffer";
import type { BigIntStats } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { InputError, ignoring, undefinedIfMissing } from "../base/errors.ts";

export interface LocalFile {
  key: string;
  stats: BigIntStats;
}

export interface WalkOptions {
  /** Only the keys that start with this. */
  prefix?: string;
  /** Called for a name that no key can hold, which is then left out. By default the walk fails with this error. */
  onBadName?: (error: InputError) => void;
  /** Fail on a broken link, and on a file or folder that is missing. */
  mustExist?: boolean;
}

/** The files under a folder, links followed. Files may vanish meanwhile, and a missing folder is empty. */
export function walk(folder: string, options: WalkOptions = {}): AsyncGenerator<LocalFile> {
  const { prefix = "", onBadName = refuse, mustExist } = options;

  async function* under(parent: string, nameStart: string, ancestors: bigint[]): AsyncGenerator<LocalFile> {
    const found = await readdir(join(folder, parent), "buffer").catch(mustExist ? refuse : undefinedIfMissing);
    const wanted = found?.filter((name) => String(name).startsWith(nameStart)) ?? [];
    for (const name of wanted.filter((each) => !isUtf8(each)))
      onBadName(
        new InputError(`The name of ${parent}${spelled(name)} is not UTF-8, so it cannot be stored. Rename it.`),
      );
    const names = wanted.filter((name) => isUtf8(name)).map(String);
    const keys = names.sort().map((name) => parent + name);
    const statted = await Promise.all(
      keys.map((key) => stat(join(folder, key), { bigint: true }).catch(mustExist ? refuse : undefinedIfBroken)),
    );
    for (const [index, key] of keys.entries()) {
      const stats = statted[index];
      if (stats?.isFile()) yield { key, stats };
      if (stats?.isDirectory() && !ancestors.includes(stats.ino))
        yield* under(`${key}/`, "", [...ancestors, stats.ino]);
    }
  }

  const cut = prefix.lastIndexOf("/") + 1;
  return under(prefix.slice(0, cut), prefix.slice(cut), []);
}

export async function filesUnder(folder: string, options?: WalkOptions): Promise<LocalFile[]> {
  const files: LocalFile[] = [];
  for await (const file of walk(folder, options)) files.push(file);
  return files;
}

export const versionOf = ({ ino, size, ctimeNs }: BigIntStats): string => `${ino}-${size}-${ctimeNs}`;

const undefinedIfBroken = ignoring("ENOENT", "ENOTDIR", "ELOOP");

function refuse(error: unknown): never {
  throw error;
}

const spelled = (name: Buffer) =>
  name.toString("latin1").replace(/[\x80-\xff]/g, (byte) => `\\x${byte.charCodeAt(0).toString(16)}`);
