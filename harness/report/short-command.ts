import { existsSync, realpathSync } from "node:fs";
import { quote } from "shlex";
import { compiledScript, isInWheel } from "../base/package-files.ts";
import { findProgram } from "../hosts/find-program.ts";
import { fromHere } from "./paths.ts";

/** The shortest command that replays a finding from this folder. `npx` alone could fetch a stranger's package. */
export function shortReplay(folder: string, flags: string[]): string {
  return [...ownCommand(), "replay", ...flags, fromHere(folder)].map(quote).join(" ");
}

function ownCommand(): string[] {
  const main = compiledScript("cli/main.js");
  if (isInWheel && findProgram("spotcheck")) return ["spotcheck"];
  const found = [findProgram("spotcheck"), "node_modules/.bin/spotcheck"].find(
    (path) => path && existsSync(path) && realpathSync(path) === realpathSync(main),
  );
  if (!found) return ["node", fromHere(main)];
  // npm puts that folder on PATH only while it runs something.
  return found.includes("node_modules/.bin") ? ["npx", "spotcheck"] : ["spotcheck"];
}
