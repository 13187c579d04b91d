import { ProgramFailedError } from "../../base/errors.ts";
import type { History } from "../../history/events.ts";
import { traceOf } from "../../history/trace.ts";
import type { RunEnd } from "../../hosts/runner.ts";
import { MARKERS_EXPLAINED, markerNamedIn } from "../../storage/upload-markers.ts";
import { isUnder } from "../media/listing.ts";
import type { Rig } from "../run/rig.ts";

/** The program goes to its fixed folder by its real path, so a copy of that will not do. */
export class NeedsRealFolder extends Error {}

/** Throws unless an undisturbed run succeeded, with the likeliest remedy. */
export function requireSuccess({ history, end }: { history: History; end?: RunEnd }, { options, medium }: Rig): void {
  const refused = (end?.refused ?? []).filter((path) => !path.includes("__pycache__"));
  const { protection } = medium;
  if (protection.by === "a copy" && options.checkpointDir) {
    const real = protection.folder + medium.location.slice(medium.workingFolder.length);
    if (refused.some((path) => isUnder(path, real))) throw new NeedsRealFolder();
  }
  const { code, tail } = traceOf(history, [], 1, []);
  if (code === 0) return;
  const lastLines = tail.slice(-15).join("\n");
  const marker = markerNamedIn(tail.join("\n")) ?? end?.markers?.[0];
  if (marker)
    throw new ProgramFailedError(
      `The program fails once its checkpoint folder holds ${marker} (exit code ${code}). ${MARKERS_EXPLAINED} --no-upload-markers leaves them out.\n${lastLines}`,
    );
  throw new ProgramFailedError(
    `The program fails even when nothing disturbs it (exit code ${code}). ${remedyFor(refused[0], lastLines)}\n${lastLines}`,
  );
}

function remedyFor(refused: string | undefined, output: string): string {
  if (refused)
    return `It tried to change ${refused}, which was refused: this system gives no private mounts, and that file is too large to copy or is reached by its absolute path. Have the program write under {checkpoint_dir} or --checkpoint-dir, or allow mounts.`;
  if (/cross-device link|EXDEV/i.test(output))
    return "It links or renames from one file system to another. {checkpoint_dir} is a file system of its own, so save within it, or leave the placeholder out and save under the working folder. A folder that was there before the sweep can be copied but not renamed.";
  return "It must start from an empty checkpoint folder. If it resumes only with a flag, put that in --resume.";
}
