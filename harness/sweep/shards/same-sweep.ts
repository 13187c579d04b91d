// A recording stands only for the command and the code that it was made with.
import { statSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { digestOfFile } from "../../base/digest.ts";
import { InputError } from "../../base/errors.ts";
import { maskDeep } from "../../base/secrets.ts";
import { listed } from "../../base/wording.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import { secretsOf, sourcesOf } from "../run/command.ts";

export interface Identity {
  options: Record<string, unknown>;
  /** The files of the working folder that the recorded run read, each with its digest or its size. */
  files: Record<string, string>;
}

/** These say how much is done, and where. */
const OF_ONE_MACHINE = ["cwd", "shard", "merge", "jobs", "maxSeconds", "maxPoints", "baseline"];
/** A larger file is data, and is known by its size. */
const LARGEST_SOURCE = 2 ** 20;

export async function identityOfSweep(options: SweepOptions, read: string[]): Promise<Identity> {
  const shared = Object.entries(options).filter(([name]) => !OF_ONE_MACHINE.includes(name));
  const files: Identity["files"] = {};
  for (const path of sourcesOf(read)) {
    const file = join(options.cwd, path);
    const stats = statSync(file, { throwIfNoEntry: false });
    // A digest would let a short secret be guessed.
    const isSource = stats && stats.size <= LARGEST_SOURCE && !path.includes(".env");
    if (stats?.isFile()) files[path] = isSource ? await digestOfFile(file) : `${stats.size} bytes`;
  }
  return { options: maskDeep(Object.fromEntries(shared), secretsOf(options)), files };
}

export async function requireSameSweep(recorded: Identity, options: SweepOptions): Promise<void> {
  const own = await identityOfSweep(options, Object.keys(recorded.files));
  const unlike = (kind: keyof Identity) =>
    Object.keys({ ...recorded[kind], ...own[kind] }).filter(
      (key) => !isDeepStrictEqual(recorded[kind][key], own[kind][key]),
    );
  const [names, files] = [unlike("options"), unlike("files")];
  if (names.length > 0)
    throw new InputError(
      `The recording was made with another ${listed(names)}. Give every machine the same command and options.`,
    );
  if (files.length > 0) throw new InputError(`The recording was made with another ${listed(files, 4)}. Record again.`);
}
