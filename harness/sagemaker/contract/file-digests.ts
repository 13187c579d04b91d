import { createHash } from "node:crypto";
import { readdir, readlink } from "node:fs/promises";
import { join } from "node:path";
import { digestOfFile } from "../../base/digest.ts";
import { undefinedIfMissing } from "../../base/errors.ts";
import { isUploadMarker } from "../../storage/upload-markers.ts";

export interface FileDigest {
  key: string;
  digest: string;
  /** Where it can be read. A link has none. */
  file?: string;
}

/** A job's link means nothing on this machine, so it is never followed, and counts as the text of its target. */
export const digestOfLink = (target: string): string => createHash("sha256").update(`link to ${target}`).digest("hex");

/** The files that a job left under a folder, without the platform's own. */
export async function digestsUnder(folder: string, parent = ""): Promise<FileDigest[]> {
  const entries = await readdir(join(folder, parent), { withFileTypes: true }).catch(undefinedIfMissing);
  const found: FileDigest[][] = [];
  for (const entry of entries?.filter(({ name }) => !isUploadMarker(name)) ?? []) {
    const key = parent + entry.name;
    const file = join(folder, key);
    if (entry.isDirectory()) found.push(await digestsUnder(folder, `${key}/`));
    else if (entry.isSymbolicLink()) found.push([{ key, digest: digestOfLink(await readlink(file)) }]);
    else if (entry.isFile()) found.push([{ key, file, digest: await digestOfFile(file) }]);
  }
  return found.flat();
}
