import { readdir } from "node:fs/promises";
import { create, extract } from "tar";
import { messageOf, StorageError } from "../base/errors.ts";

export const ARCHIVE_FORMAT = { gzip: { level: 1 }, portable: true };

/** Packs all of a folder at the root of a `.tar.gz`. For a program's code, use `packCode`. */
export async function pack(folder: string, file: string): Promise<void> {
  const entries = await readdir(folder);
  // To tar, a leading "@" means "the members of that archive".
  const literal = entries.map((name) => (name.startsWith("@") ? `./${name}` : name));
  await create({ ...ARCHIVE_FORMAT, cwd: folder, file }, literal);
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
