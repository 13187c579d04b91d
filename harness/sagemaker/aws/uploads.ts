import { readFile, stat } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { InputError, ignoring, undefinedIfMissing } from "../../base/errors.ts";
import { shippedFile } from "../../base/package-files.ts";
import { printProgress } from "../../base/progress.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import type { Settings } from "../../model/settings.ts";
import type { TrainingJob } from "../../model/training-job.ts";
import { uploadFolder } from "../../storage/folders.ts";
import { joinUri } from "../../storage/locations.ts";
import { type PackOptions, packCode } from "../../storage/pack-code.ts";
import { selectCode } from "../../storage/select-code.ts";
import { locateCode, type SourceCode } from "../../storage/source-code.ts";
import type { Storage } from "../../storage/storage.ts";

const IMPORTS_THE_CLIENT = /(^|[;:])[ \t\ufeff]*(from spotcheck import|import ([\w. ]+, *)*spotcheck\b)/m;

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

export async function submitCode(
  { entryPoint, sourceDir }: Pick<TrainingJob, "entryPoint" | "sourceDir">,
  destination: Storage,
  { evidenceDir, packAlso }: Pick<Settings, "evidenceDir" | "packAlso">,
): Promise<SubmittedCode> {
  if (sourceDir?.startsWith("s3://")) return { uri: sourceDir, program: entryPoint };
  const code = await locateCode(entryPoint, sourceDir);
  const leaveOut = (path: string) => join(code.folder, path) === evidenceDir;
  // Git-ignored files go, as they do with the SageMaker SDK.
  const packing = { also: packAlso, leaveOut, progress: printProgress, tellsSize: false };
  const extraFiles = await clientFor(code, packing);
  return { uri: await uploadCode(code, destination, { ...packing, extraFiles }), program: code.program };
}

/** The worker client, for code that imports it and has no module of that name. Other archives hold the user's files alone. */
async function clientFor(code: SourceCode, packing: PackOptions): Promise<PackOptions["extraFiles"]> {
  const { paths } = await selectCode(code, packing);
  if (paths.some((path) => /^spotcheck(\.py|\/__init__\.py)$/.test(path))) return {};
  for (const path of paths.filter((each) => each.endsWith(".py"))) {
    const source = await readFile(join(code.folder, path), "utf8").catch(ignoring("EISDIR"));
    if (IMPORTS_THE_CLIENT.test(source ?? ""))
      return { "spotcheck.py": await readFile(shippedFile("worker/spotcheck.py")) };
  }
  return {};
}

/** Packs the code, uploads the archive and returns its URI. */
export async function uploadCode(code: SourceCode, destination: Storage, options?: PackOptions): Promise<string> {
  const archive = join(scratchFolder("code"), "sourcedir.tar.gz");
  try {
    await packCode(code, archive, options);
    await destination.upload(archive, basename(archive));
  } finally {
    await removeFolder(dirname(archive));
  }
  return joinUri(destination.uri, basename(archive));
}
