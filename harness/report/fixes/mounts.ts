// Advice for a mounted bucket. It comes before the usual advice, which is to rename.
import type { Cause } from "../../sweep/diagnose/cause.ts";
import { BUCKET_MOUNTS, type Storage } from "../../sweep/media/bucket-mounts.ts";
import { type Edit, say } from "./edits.ts";

const WRITE_STRAIGHT =
  "Write each file straight to its final name, from start to end, and close it: it appears only then, and whole.";
const MARK_LAST =
  "Give each save a folder of its own, and write a small file into it last, once all the others are closed. Resume from the newest folder that has that mark.";
const IN_MEMORY =
  "Build the file in memory, as with io.BytesIO, or on a local disk, and copy it over in one pass with shutil.copyfile.";
const BY_CALL: [RegExp, string][] = [
  [/^renaming a file/, `${WRITE_STRAIGHT} Leave out the temporary name and the rename.`],
  [/^renaming an? (empty )?folder/, `Leave out the temporary folder and the rename. ${MARK_LAST}`],
  [/^renaming across/, "Copy the file onto the mount with shutil.copyfile. A rename cannot leave its disk."],
  [
    /^appending|^(opening|writing to) a finished/,
    "Write a new file for each start of the job, or read the old one and write it anew with what is added.",
  ],
  [/^writing out of order|^reserving room/, IN_MEMORY],
  [/^writing after a sync|synchronous/, "Sync the file only after its last write, or just close it."],
  [/link$/, "Write a small file that holds the name, in place of the link."],
  [
    /^changing a finished|extended attribute/,
    "Use shutil.copyfile, which copies no mode or times, and leave out chmod and utime.",
  ],
  [
    /^removing a folder/,
    "Delete the folder's files, and ignore that the folder has then gone by itself, as shutil.rmtree does with ignore_errors=True.",
  ],
  [/being (written|read)$/, "Close the file before it is opened again or deleted, and have one rank alone write it."],
];

/** Nothing, where the usual advice holds on this mount too. */
export function fixOnMount(cause: Cause, storage: Storage | undefined): Edit[] | undefined {
  if (!storage) return undefined;
  const renamesFiles = !BUCKET_MOUNTS[storage].errors["renaming a file"];
  switch (cause.is) {
    case "refused by the mount":
      return say(BY_CALL.find(([call]) => call.test(cause.call))?.[1] ?? "Keep that file on a local disk.");
    case "unfinished file":
      if (renamesFiles && !cause.path.includes("/")) return undefined;
      return say(MARK_LAST);
    case "unfinished save":
    case "a save without a rank":
      return say(MARK_LAST);
    case "two saves":
      return say(`Put what ${cause.fresh} and ${cause.old} hold into one file. Or do this: ${MARK_LAST}`);
    case "old save gone":
      return cause.isDeleted || renamesFiles
        ? undefined
        : say(`Give each save a new name, and delete the old one afterwards. ${WRITE_STRAIGHT}`);
    case "half deleted":
      return say(`${MARK_LAST} Delete the mark before the rest.`);
    case "goes on after a failed write":
      return renamesFiles
        ? undefined
        : say(
            "Let a failed write end the save. Closing the file uploads what was written, so delete it then, and keep the older saves.",
          );
    default:
      return undefined;
  }
}
