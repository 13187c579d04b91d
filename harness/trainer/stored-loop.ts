import { mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { digestOfFile } from "../base/digest.ts";
import { InputError } from "../base/errors.ts";
import { shippedFile } from "../base/package-files.ts";
import { printProgress } from "../base/progress.ts";
import { scratchFolder } from "../hosts/reaper.ts";
import { removeFolder } from "../hosts/remove-folder.ts";
import type { Settings } from "../model/settings.ts";
import { unpack } from "../storage/archives.ts";
import { FileStorage } from "../storage/file-storage.ts";
import { type PackOptions, packCode } from "../storage/pack-code.ts";
import type { SourceCode } from "../storage/source-code.ts";
import type { Storage } from "../storage/storage.ts";
import type { RunSpec, UnstoredOptions } from "./options.ts";

/** What of the loop's folder travels. Nothing tells which files a loop will read, so no git-ignored one goes to SageMaker. */
export function loopPacking({ backend }: Pick<UnstoredOptions, "backend">, { packAlso }: Settings): PackOptions {
  return { also: packAlso, gitIgnored: backend === "sagemaker" ? { unlessRead: new Set() } : undefined };
}

/** Keeps the loop's code in the run's folder, so that a restore needs nothing else. */
export async function storeLoop(code: SourceCode, run: Storage, packing: PackOptions): Promise<RunSpec["loop"]> {
  const file = join(scratchFolder("loop"), "loop.tar.gz");
  // The runs' folder may lie inside the source folder, and must not be packed into itself.
  const runs = run instanceof FileStorage ? dirname(run.root) : undefined;
  const isRun = (path: string) => path === runs || (run instanceof FileStorage && path === run.root);
  try {
    await packCode(code, file, {
      ...packing,
      leaveOut: (path) => isRun(join(code.folder, path)),
      // Of a loop that is one file there is nothing to tell.
      progress: code.entries ? undefined : printProgress,
    });
    const digest = await digestOfFile(file);
    const archive = `code/${digest.slice(0, 16)}.tar.gz`;
    await run.upload(file, archive);
    return { archive, program: code.program };
  } finally {
    await removeFolder(dirname(file));
  }
}

/** The code that a stored spec names, unpacked under `scratch` if it is the user's. */
export async function loadLoop(loop: RunSpec["loop"], run: Storage, scratch: string): Promise<SourceCode> {
  if ("library" in loop) return { folder: shippedFile("trainer/loops"), program: `${loop.library}_loop.py` };
  const stored = await run.stat(loop.archive);
  if (!stored)
    throw new InputError(
      `The run's stored loop, ${run.uri}/${loop.archive}, is gone. Give restore the \`loop\` again.`,
    );
  const file = join(scratch, "loop.tar.gz");
  const folder = join(scratch, "loop");
  await Promise.all([run.download(stored, file), mkdir(folder)]);
  await unpack(file, folder);
  return { folder, program: loop.program };
}
