// Copies and comparisons go through this disk, since no server-side copy crosses partitions.
import { join } from "node:path";
import { digestOfFile } from "../base/digest.ts";
import { scratchFolder } from "../hosts/reaper.ts";
import { removeFolder } from "../hosts/remove-folder.ts";
import { eachFile } from "./folders.ts";
import type { Storage, StoredObject } from "./storage.ts";

/** Copies objects under their own keys. */
export async function copyObjects(
  from: Storage,
  objects: readonly StoredObject[],
  to: Storage,
  onCopied?: (copy: StoredObject) => void,
): Promise<void> {
  await eachFile(objects, async (object) => {
    await withDownload(from, object, (file) => to.upload(file, object.key));
    const copy = onCopied && (await to.stat(object.key));
    if (copy) onCopied(copy);
  });
}

export const digestOfObject = (storage: Storage, object: StoredObject): Promise<string> =>
  withDownload(storage, object, digestOfFile);

type Placed = [Storage, StoredObject];

/** Equal content has other ETags where it was sent in other parts, or is encrypted with a KMS key. */
export async function holdSameContent(one: Placed, other: Placed): Promise<boolean> {
  if (one[1].size !== other[1].size) return false;
  return one[1].version === other[1].version || (await digestOfObject(...one)) === (await digestOfObject(...other));
}

async function withDownload<T>(storage: Storage, object: StoredObject, use: (file: string) => Promise<T>): Promise<T> {
  const scratch = scratchFolder("object");
  try {
    await storage.download(object, join(scratch, "content"));
    return await use(join(scratch, "content"));
  } finally {
    await removeFolder(scratch);
  }
}
