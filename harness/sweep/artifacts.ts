import { stat } from "node:fs/promises";
import { resolve } from "node:path";
import { glob } from "tinyglobby";
import { FOLDER_PLACEHOLDER } from "../model/placeholders.ts";
import { digestOfFile } from "../storage/digest.ts";
import { isLog } from "./file-names.ts";

const IN_FOLDER = `${FOLDER_PLACEHOLDER}/`;

/**
 * The digests of a run's final files. A plain glob is tried in the checkpoint folder and in the working folder. The
 * latter is shared by all runs, so only what this run wrote there counts.
 */
export async function digestArtifacts(
  globs: string[],
  folder: string,
  cwd: string,
  startedAt: number,
): Promise<Record<string, string>> {
  const digests: Record<string, string> = {};
  if (globs.length === 0) return digests;
  const inside = await glob(
    globs.filter((each) => !each.startsWith("/")).map((each) => each.replace(IN_FOLDER, "")),
    { cwd: folder },
  );
  for (const path of inside.filter((each) => !isLog(each)))
    digests[IN_FOLDER + path] = await digestOfFile(resolve(folder, path));
  for (const path of await glob(
    globs.filter((each) => !each.startsWith(IN_FOLDER)),
    { cwd, ignore: ["**/node_modules/**"] },
  )) {
    const file = resolve(cwd, path);
    if (!isLog(path) && (await stat(file)).ctimeMs >= startedAt - 5) digests[path] = await digestOfFile(file);
  }
  return digests;
}

/** Marks the expected files that a run's checkpoint folder lacks. */
export function withMissing(
  found: Record<string, string | null>,
  expected: Record<string, string>,
): Record<string, string | null> {
  return {
    ...Object.fromEntries(
      Object.keys(expected)
        .filter((path) => path.startsWith(IN_FOLDER))
        .map((path) => [path, null]),
    ),
    ...found,
  };
}
