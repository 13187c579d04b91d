import { join } from "node:path";
import { messageOf, SetupError } from "../base/errors.ts";
import type { Settings } from "../model/settings.ts";
import { findConda, type InstallContext, installFromConda, installFromPip } from "./installs.ts";
import { runTool } from "./process.ts";

export interface Python {
  /** The real interpreter, not a version manager's shim. */
  executable: string;
  /** The folders that it cannot run without. */
  prefixes: string[];
  userBase: string;
}

const DESCRIBE =
  "import json, site, sys; print(json.dumps({'executable': sys.executable, 'prefixes': [sys.prefix, sys.base_prefix], 'userBase': site.getuserbase()}))";

/** The interpreter that the `python` setting names, or a cached environment with the packages that it lists. */
export async function preparePython(setting: Settings["python"], context: InstallContext): Promise<Python> {
  const interpreter = typeof setting === "string" ? setting : join(await installPackages(setting, context), "python");
  try {
    return JSON.parse((await runTool([interpreter, "-c", DESCRIBE])).split("\n").at(-1) ?? "");
  } catch (error) {
    throw new SetupError(`Python does not run: ${messageOf(error)}\nSet SPOTCHECK_PYTHON to a Python 3 interpreter.`, {
      cause: error,
    });
  }
}

function installPackages(
  { conda, pip, alsoPip = [] }: Exclude<Settings["python"], string>,
  context: InstallContext,
): Promise<string> {
  return conda && findConda()
    ? installFromConda("python", ["python", "pip", ...conda], context, alsoPip)
    : installFromPip("python", [...pip, ...alsoPip], context);
}
