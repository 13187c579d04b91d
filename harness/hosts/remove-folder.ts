import { chmod, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { hasCode, ignoring } from "../base/errors.ts";

/** Removes a folder of ours, even where a program left read-only folders in it. */
export async function removeFolder(folder: string): Promise<void> {
  const remove = () => rm(folder, { recursive: true, force: true, maxRetries: 3 });
  await remove().catch(async (error) => {
    if (!hasCode(error, "EACCES", "EPERM")) throw error;
    await makeWritable(folder).catch(ignoring("ENOENT"));
    await remove();
  });
}

/** A removal that has failed goes on with the other entries, so some may vanish meanwhile. */
async function makeWritable(folder: string): Promise<void> {
  await chmod(folder, 0o700);
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (entry.isDirectory()) await makeWritable(join(folder, entry.name)).catch(ignoring("ENOENT"));
  }
}
