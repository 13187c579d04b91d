import { existsSync, lstatSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { InputError, SetupError } from "../../../base/errors.ts";
import type { Runner } from "../../../hosts/runner.ts";
import type { SweepOptions } from "../../../model/verify-options.ts";
import { homeOf } from "../../options.ts";
import { isUnder } from "../listing.ts";
import { CopiedFolders } from "./copy.ts";
import type { Folders, Layout } from "./folders.ts";
import { InPlaceFolders } from "./in-place.ts";
import { nearestFolder, openLayers } from "./layers.ts";

const MOST_LINKS = 40;

/** The safest way that this system has. `needsRealFolder` is for a program that was seen to reach past a copy. */
export async function openFolders(
  given: Omit<Layout, "workingFolder" | "usersFolder">,
  runner: Runner,
  needsRealFolder = false,
): Promise<Folders> {
  const { options, scratch, root, schedulersRoot } = given;
  const workingFolder = realpathSync(options.cwd);
  const fixed = fixedFolderOf(options, [workingFolder, scratch]);
  const layout = { ...given, workingFolder, usersFolder: homeOf(options) === "working folder" ? workingFolder : fixed };
  if (root === schedulersRoot && !runner.isolates)
    throw new InputError(`This machine cannot give the program its own ${root}.`);
  if (root !== schedulersRoot) await mkdir(root, { recursive: true });

  const layered = await openLayers(layout, runner);
  if (layered) return layered;
  if (!runner.traces && !options.unprotected) throw cannotProtect("your real files");
  // Only a tracer can see to it that the program takes the copy of its folder, and not the real one.
  const mayCopyFixed = fixed && runner.traces && !needsRealFolder && isUnder(fixed, workingFolder);
  return fixed && !mayCopyFixed ? InPlaceFolders.open(layout, fixed, runner) : CopiedFolders.open(layout, runner);
}

export const cannotProtect = (what: string): SetupError =>
  new SetupError(
    `This system cannot keep a run from ${what}: it gives no namespaces, and system calls cannot be traced. Sweep on Linux, where a default Docker container will do. To sweep here all the same, pass --unprotected.`,
  );

function fixedFolderOf({ checkpointDir, cwd }: SweepOptions, mustNotHold: string[]): string | undefined {
  if (!checkpointDir) return undefined;
  const folder = realPath(resolve(cwd, checkpointDir));
  if (mustNotHold.some((path) => isUnder(path, folder)))
    throw new InputError(
      `Each run finds --checkpoint-dir empty, so it cannot be ${folder}, which holds the working folder. Leave it out, and all that the program writes there is its checkpoint.`,
    );
  const nearest = nearestFolder(folder);
  if (!statSync(nearest).isDirectory())
    throw new InputError(`--checkpoint-dir must be a folder, but ${nearest} is a file.`);
  return folder;
}

/** A link whose target does not exist yet leads there all the same. */
function realPath(path: string, links = 0): string {
  if (existsSync(path)) return realpathSync(path);
  if (links > MOST_LINKS)
    throw new InputError(
      `--checkpoint-dir leads through links that go round in a circle, at ${path}. Mend or remove them.`,
    );
  const parent = realPath(dirname(path), links);
  const own = join(parent, basename(path));
  const isLink = existsSync(`${parent}/`) && lstatSync(own, { throwIfNoEntry: false })?.isSymbolicLink();
  return isLink ? realPath(resolve(parent, readlinkSync(own)), links + 1) : own;
}
