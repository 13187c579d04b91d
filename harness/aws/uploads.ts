import { stat } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, posix, relative, resolve } from "node:path";
import { scratchFolder } from "../hosts/reaper.ts";
import { removeFolder } from "../hosts/remove-folder.ts";
import { InputError, undefinedIfMissing } from "../job/errors.ts";
import type { TrainingJob } from "../job/training-job.ts";
import { pack } from "../storage/archives.ts";
import { uploadFolder } from "../storage/folders.ts";
import { joinUri } from "../storage/locations.ts";
import type { Storage } from "../storage/storage.ts";

/** Uploads a folder and returns the prefix's URI, or one file and returns its own. */
export async function uploadData(path: string, destination: Storage): Promise<string> {
  const found = await stat(path).catch(undefinedIfMissing);
  if (!found) throw new InputError(`Cannot upload ${resolve(path)}: there is no such file or folder.`);
  if (found.isFile()) {
    await destination.upload(path, basename(path));
    return joinUri(destination.uri, basename(path));
  }
  if ((await uploadFolder(path, destination)).length === 0)
    throw new InputError(`Cannot upload ${resolve(path)}: the folder holds no file.`);
  return destination.uri;
}

export interface SubmittedCode {
  uri: string;
  /** The entry point's path inside the archive. */
  program: string;
}

// Earlier runs' evidence and version control would otherwise travel with a `sourceDir` of ".".
const NEVER_PACKED = /(^|\/)(\.git|\.spotcheck|__pycache__)(\/|$)/;

export async function submitCode(
  { entryPoint, sourceDir }: Pick<TrainingJob, "entryPoint" | "sourceDir">,
  destination: Storage,
): Promise<SubmittedCode> {
  if (sourceDir?.startsWith("s3://")) return { uri: sourceDir, program: entryPoint };
  const folder = resolve(sourceDir ?? dirname(entryPoint));
  const program = sourceDir
    ? posix.normalize(isAbsolute(entryPoint) ? relative(folder, entryPoint) : entryPoint)
    : basename(entryPoint);
  if (program.startsWith("../") || !(await stat(join(folder, program)).catch(undefinedIfMissing))?.isFile()) {
    throw new InputError(
      `The entry point ${program} is not a file in ${folder}. With sourceDir, give its path inside that folder.`,
    );
  }
  const archive = join(scratchFolder("code"), "sourcedir.tar.gz");
  try {
    await pack(folder, archive, {
      entries: sourceDir ? undefined : [program],
      follow: true,
      skip: (path) => NEVER_PACKED.test(path),
    });
    await destination.upload(archive, basename(archive));
  } finally {
    await removeFolder(dirname(archive));
  }
  return { uri: joinUri(destination.uri, basename(archive)), program };
}
