import { existsSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { InputError, messageOf, requireVersion } from "../../base/errors.ts";
import { decodeJson, encodeJson } from "../../base/json.ts";
import { ML_ROOT } from "../../hosts/host.ts";
import type { Kill } from "../../judge/evidence.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import { readOptions } from "../options.ts";
import type { Killed } from "../outcome.ts";
import type { ReplayVersion1 } from "./version-1.ts";

export interface ReplayBase {
  options: SweepOptions;
  /** The recording's own path, since a checkpoint may hold absolute ones. */
  root: string;
  referenceSeconds: number;
}

/** Histories are named by their paths in the finding's folder. */
export interface ReplayVersion2 extends ReplayBase {
  version: 2;
  killed: Killed;
  kill: Kill;
  terminal?: boolean;
  reference: string;
  second?: string;
  /** Runs that began from one state, which give the noise. */
  repeats: string[][];
}

export const STATE_FOLDER = "state";

const secretVariable = (index: number) => `SPOTCHECK_SECRET_${index + 1}`;

export async function writeReplayFile(folder: string, file: ReplayVersion2, allSecrets: string[]): Promise<void> {
  let options = JSON.stringify({ ...file.options, on: "local" });
  const secrets = allSecrets
    .map((secret) => JSON.stringify(secret).slice(1, -1))
    .filter((secret) => options.includes(secret));
  for (const [index, secret] of secrets.entries()) options = options.replaceAll(secret, `{${secretVariable(index)}}`);
  await writeFile(join(folder, "replay.json"), encodeJson({ ...file, options: JSON.parse(options) }));
}

export async function readReplayFile(folder: string): Promise<ReplayVersion1 | ReplayVersion2> {
  const path = join(folder, "replay.json");
  let file: ReplayVersion1 | ReplayVersion2;
  try {
    file = decodeJson(await readFile(path, "utf8"));
  } catch (error) {
    throw new InputError(
      `Cannot read ${path}: ${messageOf(error)}. Give the folder that a finding's replay command names.`,
    );
  }
  if (file?.version !== 1) requireVersion(path, file?.version, 2);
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
  return { ...file, options: readOptions({ ...JSON.parse(options), cwd }) };
}
