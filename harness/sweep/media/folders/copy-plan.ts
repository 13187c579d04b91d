import { existsSync, lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { isNotTheProgramsOwn } from "./folders.ts";

/** How each entry of a folder gets into its copy, parents first. One that is `shared` becomes a link to the real one. */
export type CopyPlan = Map<string, "folder" | "file" | "link" | "shared">;

const MOST_ENTRIES = 5000;
const MOST_BYTES = 256 * 2 ** 20;
const LARGEST_FILE = 64 * 2 ** 20;

/** A program runs these and does not write them, and they would use up the whole allowance. */
export function isTooling(folder: string): boolean {
  return (
    /\/(\.git|node_modules)$/.test(folder) ||
    ["pyvenv.cfg", "conda-meta"].some((mark) => existsSync(join(folder, mark)))
  );
}

/** Shallow entries go first, since code and results lie near the top and data further down. */
export function planCopy(top: string, leftOut: (string | undefined)[]): CopyPlan {
  const plan: CopyPlan = new Map();
  let bytes = 0;
  const queue = namesIn(top) ?? [];
  for (const path of queue) {
    const real = join(top, path);
    const stats = lstatSync(real, { throwIfNoEntry: false });
    if (!stats || isNotTheProgramsOwn(path) || leftOut.includes(real)) continue;
    if (stats.isSymbolicLink()) {
      plan.set(path, "link");
    } else if (stats.isDirectory()) {
      const names = isTooling(real) ? undefined : namesIn(real);
      const mustOpen = leftOut.some((each) => each?.startsWith(`${real}/`));
      const opens = names && (mustOpen || queue.length + names.length <= MOST_ENTRIES);
      plan.set(path, opens ? "folder" : "shared");
      for (const name of opens ? names : []) queue.push(`${path}/${name}`);
    } else {
      const fits = stats.isFile() && stats.size <= LARGEST_FILE && bytes + stats.size <= MOST_BYTES;
      plan.set(path, fits ? "file" : "shared");
      bytes += fits ? stats.size : 0;
    }
  }
  return plan;
}

export function namesIn(folder: string): string[] | undefined {
  try {
    return readdirSync(folder);
  } catch {
    // One that cannot be read is shared as it is.
    return undefined;
  }
}
