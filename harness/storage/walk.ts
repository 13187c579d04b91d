import type { BigIntStats } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { ignoring, undefinedIfMissing } from "../base/errors.ts";

export interface LocalFile {
  key: string;
  stats: BigIntStats;
}

/** The files under a folder, links followed. Files may vanish meanwhile, and a missing folder is empty. */
export async function* walk(
  folder: string,
  prefix = "",
  ancestors: bigint[] = [],
  nameStart = "",
): AsyncGenerator<LocalFile> {
  const names =
    (await readdir(folder).catch(undefinedIfMissing))?.filter((name) => name.startsWith(nameStart)).sort() ?? [];
  const statted = await Promise.all(
    names.map((name) => stat(join(folder, name), { bigint: true }).catch(undefinedIfBroken)),
  );
  for (const [index, name] of names.entries()) {
    const stats = statted[index];
    if (stats?.isFile()) yield { key: prefix + name, stats };
    if (stats?.isDirectory() && !ancestors.includes(stats.ino)) {
      yield* walk(join(folder, name), `${prefix}${name}/`, [...ancestors, stats.ino]);
    }
  }
}

export const versionOf = ({ ino, size, ctimeNs }: BigIntStats): string => `${ino}-${size}-${ctimeNs}`;

const undefinedIfBroken = ignoring("ENOENT", "ENOTDIR", "ELOOP");
