import { stat } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, posix, relative, resolve } from "node:path";
import { InputError, undefinedIfMissing } from "../base/errors.ts";

export interface SourceCode {
  folder: string;
  /** The entry point's path inside the folder. */
  program: string;
  /** What of the folder belongs to the program. By default all of it. */
  entries?: string[];
}

export async function locateCode(entryPoint: string, sourceDir: string | undefined): Promise<SourceCode> {
  const folder = resolve(sourceDir ?? dirname(entryPoint));
  const program = sourceDir
    ? posix.normalize(isAbsolute(entryPoint) ? relative(folder, entryPoint) : entryPoint)
    : basename(entryPoint);
  if (program.startsWith("../") || !(await stat(join(folder, program)).catch(undefinedIfMissing))?.isFile()) {
    throw new InputError(
      `The entry point ${program} is not a file in ${folder}. With sourceDir, give its path inside that folder.`,
    );
  }
  return { folder, program, entries: sourceDir ? undefined : [program] };
}
