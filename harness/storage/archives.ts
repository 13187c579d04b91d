import { readdir } from "node:fs/promises";
import { create, extract } from "tar";
import { messageOf, StorageError } from "../base/errors.ts";

// Earlier runs' evidence and version control would otherwise travel with a source folder of ".".
export const isNeverCode = (path: string): boolean => /(^|\/)(\.git|\.spotcheck|__pycache__)(\/|$)/.test(path);

/** Packs a folder's entries, or the named ones, at the root of a `.tar.gz`. */
export async function pack(
  folder: string,
  file: string,
  options: { entries?: string[]; follow?: boolean; skip?: (path: string) => boolean } = {},
): Promise<void> {
  const entries = options.entries ?? (await readdir(folder));
  // To tar, a leading "@" means "the members of that archive".
  const literal = entries.map((name) => (name.startsWith("@") ? `./${name}` : name));
  const filter = (path: string) => !options.skip?.(path);
  await create({ cwd: folder, file, gzip: { level: 1 }, portable: true, follow: options.follow, filter }, literal);
}

/** Refuses an archive with a member that would land outside the folder. */
export async function unpack(file: string, folder: string): Promise<void> {
  await extract({ file, cwd: folder, strict: true, preserveOwner: false }).catch((error) => {
    throw new StorageError(
      `Cannot unpack the archive: ${messageOf(error)}. It must be a .tar.gz whose members stay inside it.`,
      { cause: error },
    );
  });
}
