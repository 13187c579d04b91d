// The paths that a program is given must be ones that it can use as it would its own.
import { existsSync, mkdirSync, realpathSync, symlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { messageOf, SetupError } from "../../base/errors.ts";
import { adoptFolder } from "../../hosts/reaper.ts";

const PLAIN_PATH = /^[\w./-]+$/;

/**
 * The parent of what `{checkpoint_dir}` becomes. Programs pass that path on to shells and globs without quoting it, so
 * where the name of the temporary folder has a space or the like, this lies under /tmp instead.
 */
export function rootIn(scratch: string): string {
  if (PLAIN_PATH.test(scratch)) return join(scratch, "work");
  try {
    return join(plainFolderFor(scratch), basename(scratch), "work");
  } catch (error) {
    throw new SetupError(
      `A shell would split or expand ${scratch}, and /tmp cannot stand in for it: ${messageOf(error)}. Point TMPDIR at a folder with a plain name.`,
    );
  }
}

/** A short way to the runs' temporary folder. Ray puts its sockets deep in there, and a socket's path has 107 bytes. */
export function shortLinkTo(temporary: string, scratch: string): string {
  try {
    const link = join(plainFolderFor(scratch), basename(scratch).replace("sweep-", ""));
    symlinkSync(temporary, link);
    return link;
  } catch {
    return temporary;
  }
}

/** It lasts as long as this process, like the scratch folder whose name it has. Often it is that one. */
function plainFolderFor(scratch: string): string {
  const folder = join(realpathSync("/tmp"), basename(dirname(scratch)));
  if (!existsSync(folder)) {
    adoptFolder(folder);
    mkdirSync(folder, { mode: 0o700 });
  }
  return folder;
}
