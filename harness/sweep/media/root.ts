import { mkdirSync, realpathSync } from "node:fs";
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
    const ours = join(realpathSync("/tmp"), basename(dirname(scratch)));
    adoptFolder(ours);
    mkdirSync(join(ours, basename(scratch)), { recursive: true, mode: 0o700 });
    return join(ours, basename(scratch), "work");
  } catch (error) {
    throw new SetupError(
      `A shell would split or expand ${scratch}, and /tmp cannot stand in for it: ${messageOf(error)}. Point TMPDIR at a folder with a plain name.`,
    );
  }
}
