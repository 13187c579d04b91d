import { join } from "node:path";
import { messageOf } from "../../base/errors.ts";
import { formatBytes } from "../../base/wording.ts";
import type { EventBody, EventOf } from "../../history/events.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import { MOST_SAVES_READ, SaveReader } from "../../hosts/save-reader.ts";
import { downloadObjects } from "../../storage/folders.ts";
import { listAll, type Storage } from "../../storage/storage.ts";
import type { Backend } from "./backend.ts";

/** Every job pays for this download, whether or not it is then compared. */
const MOST_BYTES = 2 ** 30;

type Start = Pick<EventOf<"attempt-started">, "at" | "attempt" | "restoredFiles">;

/** Reads, key by key, the checkpoint files that a job's last attempt wrote and left in S3. */
export async function readLastSaves(storage: Storage, start: Start, backend: Backend): Promise<EventBody[]> {
  const read = { type: "save-read", attempt: start.attempt } as const;
  const folder = scratchFolder("saves");
  try {
    const all = await listAll(storage);
    const written = all.filter(({ modifiedAt }) => start.restoredFiles === 0 || modifiedAt > start.at);
    let bytes = 0;
    const newest = written
      .sort((a, b) => b.modifiedAt - a.modifiedAt)
      .filter(({ size }, index) => {
        bytes += size;
        return bytes <= MOST_BYTES && index < MOST_SAVES_READ;
      });
    await downloadObjects(storage, newest, folder);
    const reader = new SaveReader((await backend.python()).executable, process.env);
    const summaries = await reader.read(newest.map(({ key }) => join(folder, key)));
    const failure = `only a job's newest ${MOST_SAVES_READ} files, and ${formatBytes(MOST_BYTES)} of them, are read`;
    return written
      .slice(0, newest.length + 1)
      .map(({ key }, index) => ({ ...read, path: key, ...(summaries[index] ?? { values: [], failure }) }));
  } catch (error) {
    // The caller may lack the job's permissions, or a Python. The judge then has the output to go by.
    return [{ ...read, path: storage.uri, values: [], failure: messageOf(error).slice(0, 200) }];
  } finally {
    await removeFolder(folder);
  }
}
