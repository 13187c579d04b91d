import { existsSync } from "node:fs";
import { InputError, SetupError } from "../../base/errors.ts";
import { findProgram } from "../../hosts/find-program.ts";
import { type Runner, startRunner } from "../../hosts/runner.ts";
import { SaveReader } from "../../hosts/save-reader.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import { environmentOf } from "./environment.ts";
import { warmStartOf } from "./warm-start.ts";

const FILES_OPEN_ANYWAY = 64;
const FILES_OPEN_FOR_A_RUN = 32;

/** The supervisor of cold runs, and a reader of saves, both in the program's own Python if it has one. */
export async function startCold(
  options: SweepOptions,
  timeUp: AbortSignal,
): Promise<{ cold: Runner; saveReader: SaveReader }> {
  if (!existsSync(options.cwd)) throw new InputError(`The working folder ${options.cwd} does not exist.`);
  const python = warmStartOf(options.command, environmentOf(options).PATH)?.python ?? findProgram("python3");
  if (!python) throw new SetupError("The sweep's supervisor needs python3, 3.9 or later, on PATH.");
  const cold = await startRunner(python, { cwd: options.cwd, env: environmentOf(options) });
  if (mostRunsOf(cold) >= 1) return { cold, saveReader: new SaveReader(python, environmentOf(options), timeUp) };
  await cold.close();
  throw new SetupError(
    `A process may have only ${cold.mostOpenFiles} files open here, and a sweep needs ${FILES_OPEN_ANYWAY + FILES_OPEN_FOR_A_RUN}. Raise the limit, as with \`ulimit -n 1024\`.`,
  );
}

/** How many runs can have their files open at once. */
export const mostRunsOf = ({ mostOpenFiles }: Runner): number =>
  mostOpenFiles < 0 ? Infinity : Math.floor((mostOpenFiles - FILES_OPEN_ANYWAY) / FILES_OPEN_FOR_A_RUN);
