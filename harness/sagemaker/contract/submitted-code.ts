import { existsSync } from "node:fs";
import { chmod, cp, mkdir, mkdtemp, readdir, rm, stat } from "node:fs/promises";
import { homedir, tmpdir } from "node:os";
import { basename, delimiter, dirname, join, resolve, sep } from "node:path";
import { shippedFile } from "../../base/package-files.ts";
import { parseLocation } from "../../storage/locations.ts";
import type { Storage } from "../../storage/storage.ts";
import { UserError } from "./failures.ts";
import { runScript, type ScriptContext } from "./script.ts";

export type EntryKind = "package" | "script" | "command";

/** Fills the code folder from an archive in S3, a local archive or a local folder, unless it holds code already. */
export async function fetchCode(
  source: string,
  folder: string,
  openStorage: (uri: string) => Promise<Storage>,
): Promise<void> {
  await mkdir(folder, { recursive: true });
  if (source === folder || (await readdir(folder)).length > 0) return;
  const location = parseLocation(source);
  if (location.scheme === "file" && (await stat(location.path)).isDirectory())
    return cp(location.path, folder, { recursive: true });

  const [storage, { unpack }] = await Promise.all([openStorage(dirname(source)), import("../../storage/archives.ts")]);
  const archive = await storage.stat(basename(source));
  if (!archive) throw new Error(`The submitted code ${source} does not exist.`);
  const file = join(await mkdtemp(join(tmpdir(), "code-")), "sourcedir.tar.gz");
  await storage.download(archive, file);
  await unpack(file, folder).finally(() => rm(dirname(file), { recursive: true }));
}

export function entryKind(program: string, folder: string): EntryKind {
  if (program.startsWith("-") || !resolve(folder, program).startsWith(folder + sep)) {
    throw new UserError(
      `The entry point ${program} is not a path inside the submitted code. Name a file such as train.py.`,
    );
  }
  if (program.endsWith(".sh")) return "command";
  if (existsSync(join(folder, "setup.py"))) return "package";
  return program.endsWith(".py") ? "script" : "command";
}

/** Installs what the code needs into an environment on the host's own disk, and returns the context that uses it. */
export async function installCode(kind: EntryKind, context: ScriptContext): Promise<ScriptContext> {
  const requirements = existsSync(join(context.cwd, "requirements.txt")) ? ["-r", "requirements.txt"] : [];
  if (kind === "command" || (kind === "script" && requirements.length === 0)) return context;

  const overlay = join(homedir(), "job-environment");
  const heading = kind === "package" ? "InstallModuleError" : "InstallRequirementsError";
  await runScript(
    [context.python, shippedFile("sagemaker/contract/overlay_environment.py"), overlay],
    context,
    heading,
  );
  const python = join(overlay, "bin", "python");
  // Any of these would send the install somewhere else.
  const redirections = { PIP_USER: "0", PIP_TARGET: undefined, PIP_PREFIX: undefined };
  const env = {
    ...context.env,
    ...redirections,
    VIRTUAL_ENV: overlay,
    PATH: `${dirname(python)}${delimiter}${context.env.PATH}`,
  };
  const install = [python, "-m", "pip", "install", "--no-input", ...(kind === "package" ? ["."] : []), ...requirements];
  await runScript(install, { ...context, env, captureErrors: true }, heading);
  return { ...context, python, env };
}

/** The command for the entry point, without its arguments. `interpreter` is what runs Python code. */
export async function entryCommand(
  program: string,
  kind: EntryKind,
  folder: string,
  interpreter: string[],
): Promise<string[]> {
  if (kind === "package") return [...interpreter, "-m", program.replace(/\.py$/, "")];
  if (kind === "script") return [...interpreter, program];
  const path = resolve(folder, program);
  // The shell gives the usual status for a missing file, and runs one that has no #! line. It only passes arguments on.
  if (existsSync(path)) await chmod(path, 0o777);
  return ["/bin/sh", "-c", 'exec "$0" "$@"', `./${program}`];
}
