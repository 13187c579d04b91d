import { lstatSync } from "node:fs";
import { relative, resolve } from "node:path";
import picomatch from "picomatch";
import { glob } from "tinyglobby";
import { FOLDER_PLACEHOLDER, URI_PLACEHOLDER } from "../../model/placeholders.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import { filesIn, isUnder, type Listed, type Listing } from "../media/listing.ts";
import type { Slot } from "../media/media.ts";
import { CHECKPOINT_URI } from "../media/objects.ts";
import { isObject } from "../media/state.ts";
import { homeOf } from "../options.ts";

interface FoundArtifact {
  listed: Exclude<Listed, "deleted">;
  inState: boolean;
  isShipped?: true;
}

/**
 * The final files of a run, under the names that reports give them. A plain glob is tried in the checkpoint and in the
 * working folder. There, a file that the run has not written is the user's own, which is found too, and may be stale.
 */
export async function findArtifacts(options: SweepOptions, state: Listing, others: Listing) {
  const { artifacts: globs, cwd, checkpointDir } = options;
  const found = new Map<string, FoundArtifact>();
  if (globs.length === 0) return found;
  const isWhole = homeOf(options) === "working folder";
  const spelledOut = globs.map((each) =>
    each.replace(`${FOLDER_PLACEHOLDER}/`, "").replace(URI_PLACEHOLDER, CHECKPOINT_URI),
  );
  const local = globs.filter((each) => !each.includes("{checkpoint_") && !isObject(each));

  const hidden = checkpointDir && resolve(cwd, checkpointDir);
  const ofTheUser = local.length > 0 ? await glob(local, { cwd, ignore: ["**/node_modules/**", ".spotcheck/**"] }) : [];
  for (const path of ofTheUser) {
    const file = resolve(cwd, path);
    const stats = lstatSync(file, { bigint: true, throwIfNoEntry: false });
    const isGone = others.get(path) === "deleted" || (isWhole && state.get(path) === "deleted");
    if (stats && !isGone && !(hidden && isUnder(file, hidden)))
      found.set(path, { listed: { file, stats }, inState: false });
  }
  const matchesLocally = matcherOf(local, cwd);
  for (const [path, listed] of filesIn(others)) if (matchesLocally(path)) found.set(path, { listed, inState: false });

  const matches = matcherOf(spelledOut, cwd);
  for (const [path, listed] of filesIn(state)) {
    const name = isWhole || isObject(path) ? path : `${FOLDER_PLACEHOLDER}/${path}`;
    const isNamedFromOutside = checkpointDir && matchesLocally(`${checkpointDir}/${path}`);
    if (matches(path) || isNamedFromOutside) found.set(name, { listed, inState: true });
  }
  return found;
}

export async function unmatchedGlobsOf(options: SweepOptions, slot: Slot): Promise<string[]> {
  const others = new Map([...slot.listOthers(), ...slot.listShipped()]);
  const found = options.artifacts.map((each) => findArtifacts({ ...options, artifacts: [each] }, slot.list(), others));
  return (await Promise.all(found)).flatMap(({ size }, index) => (size > 0 ? [] : (options.artifacts[index] ?? [])));
}

/** A glob that names a folder means all that is in it. */
function matcherOf(globs: string[], cwd: string): (path: string) => boolean {
  const matches = picomatch(globs.flatMap((each) => [each, `${each.replace(/\/$/, "")}/**`]));
  return (path) =>
    matches(path) ||
    (!isObject(path) && [resolve(cwd, path), relative(cwd, resolve(cwd, path))].some((each) => matches(each)));
}
