import { existsSync } from "node:fs";
import { mkdir, readFile, rmdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { quote } from "shlex";
import { InputError, messageOf, requireVersion } from "../base/errors.ts";
import { decodeJson, encodeJson } from "../base/json.ts";
import { compiledScript } from "../base/package-files.ts";
import { ML_ROOT } from "../hosts/host.ts";
import { adoptFolder } from "../hosts/reaper.ts";
import { removeFolder } from "../hosts/remove-folder.ts";
import { inspectRestart, type Problem, type Reference } from "../judge/restart.ts";
import { withMissing } from "./artifacts.ts";
import type { CrashPoint } from "./crash-points.ts";
import { outcomeOf } from "./first-runs.ts";
import { type Judged, lostWork } from "./lost-work.ts";
import type { SweepOptions } from "./options.ts";
import { Program } from "./program.ts";
import { Watchdog } from "./watchers.ts";

interface ReplayFile {
  version: 1;
  options: SweepOptions;
  /** The recording's own path, since a checkpoint may hold absolute ones. */
  root: string;
  crashPoint: string;
  isFinished: boolean;
  floor?: number;
  reference: Reference;
  referenceSeconds: number;
}

const secretVariable = (index: number) => `SPOTCHECK_SECRET_${index + 1}`;

/** Keeps all that is needed to see a finding again, and returns the command that does. */
export async function saveReplay(
  folder: string,
  point: CrashPoint,
  { floor }: Judged,
  program: Program,
  reference: Reference,
  referenceSeconds: number,
): Promise<string> {
  await program.store.restore(point.snapshot, join(folder, "state"));
  let options = JSON.stringify({ ...program.options, on: "local" });
  const secrets = program.secrets
    .map((secret) => JSON.stringify(secret).slice(1, -1))
    .filter((secret) => options.includes(secret));
  for (const [index, secret] of secrets.entries()) options = options.replaceAll(secret, `{${secretVariable(index)}}`);
  const { description: crashPoint, isFinished } = point;
  const file: ReplayFile = {
    version: 1,
    options: JSON.parse(options),
    root: program.workspace.root,
    crashPoint,
    isFinished,
    floor,
    reference,
    referenceSeconds,
  };
  await writeFile(join(folder, "replay.json"), encodeJson(file));
  return [process.execPath, compiledScript("cli/main.js"), "replay", folder].map(quote).join(" ");
}

/** Restarts the program cold on a finding's state, and judges it as the sweep did. */
export async function replay(folder: string): Promise<{ crashPoint: string; output: string; problem?: Problem }> {
  const { options, root, reference, referenceSeconds, isFinished, floor, crashPoint } = await readReplay(
    join(folder, "replay.json"),
  );
  const missingParents = [dirname(root), dirname(dirname(root))].filter((parent) => !existsSync(parent));
  const disown = root === ML_ROOT ? undefined : adoptFolder(missingParents.at(-1) ?? root);
  await mkdir(dirname(root), { recursive: true, mode: 0o700 });
  const program = await Program.open(options, undefined, root);
  try {
    const watchdog = new Watchdog(reference.dialect, reference.points.length || Infinity, referenceSeconds);
    const outcome = outcomeOf(
      await program.run(program.store.take(join(folder, "state")), "untraced", [watchdog]),
      reference.dialect,
    );
    const artifacts = withMissing(outcome.artifacts, reference.artifacts);
    const { problem, pickUp = Infinity } = inspectRestart(
      { ...outcome, artifacts, cutOff: watchdog.cutOff },
      reference,
      isFinished,
    );
    const lost =
      floor !== undefined && pickUp < floor ? lostWork(pickUp, floor, "its checkpoints had", reference) : undefined;
    return { crashPoint, output: outcome.tail, problem: lost ?? problem };
  } finally {
    await program.close();
    if (root !== ML_ROOT) await removeFolder(root);
    for (const parent of missingParents) await rmdir(parent).catch(() => {});
    disown?.();
  }
}

async function readReplay(path: string): Promise<ReplayFile> {
  let file: ReplayFile;
  try {
    file = decodeJson(await readFile(path, "utf8"));
  } catch (error) {
    throw new InputError(
      `Cannot read ${path}: ${messageOf(error)}. Give the folder that a finding's replay command names.`,
    );
  }
  requireVersion(path, file?.version, 1);
  // The root is removed afterwards, so it must be one of ours.
  if (file.root !== ML_ROOT && !/\/spotcheck-[0-9a-f]{12}\/sweep-\w+\/work$/.test(file.root))
    throw new InputError(`${path} was edited: its root is not a sweep's folder.`);
  const options = JSON.stringify(file.options).replace(/\{(SPOTCHECK_SECRET_\d+)\}/g, (_, variable) => {
    if (!process.env[variable])
      throw new InputError(`The command held a secret, which was not stored. Put it in the variable ${variable}.`);
    return JSON.stringify(process.env[variable]).slice(1, -1);
  });
  // A finding is often carried from CI to a laptop.
  const cwd = existsSync(file.options.cwd) ? file.options.cwd : process.cwd();
  return { ...file, options: { ...JSON.parse(options), cwd } };
}
