import { existsSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { InputError, messageOf, requireVersion } from "../../base/errors.ts";
import { decodeJson, encodeJson } from "../../base/json.ts";
import type { Axis } from "../../history/reader/axis.ts";
import type { Kill } from "../../judge/case.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import { readOptions } from "../options.ts";
import type { Killed } from "../outcome.ts";
import type { LaunchOptions } from "../run/launch-options.ts";
import { schedulerOf } from "../schedulers/schedulers.ts";
import type { Strike } from "../strikes/strike.ts";
import { inJson, reveal, type SecretSlots } from "./secret-slots.ts";
import type { StateNotes } from "./stored-state.ts";

interface ReplayBase {
  options: SweepOptions;
  /** The recording's own path, since a checkpoint may hold absolute ones. */
  root: string;
  referenceSeconds: number;
}

export interface ReplayVersion1 extends ReplayBase {
  version: 1;
  crashPoint: string;
  isFinished: boolean;
  floor?: number;
  reference: {
    dialect: { axis: Axis };
    /** A value's name ends in " on rank 2" where it has one. */
    points: { position: number; values: Record<string, number[]> }[];
    metrics: string[];
    hasFixedSteps: boolean;
    artifacts: Record<string, string>;
  };
}

/** Histories are named by their paths in the finding's folder. */
export interface ReplayVersion2 extends ReplayBase {
  version: 2;
  killed: Killed;
  kill: Kill;
  /** How the program is launched. */
  manner: Pick<LaunchOptions, "terminal" | "elsewhere" | "setUp" | "unprobed" | "ranks" | "isChanged" | "comeback">;
  strike?: Strike;
  /** The program goes to its fixed folder by the real path. */
  needsRealFolder: boolean;
  state: StateNotes;
  reference: string;
  /** The run that the state was cut from, if not the reference. */
  origin?: { history: string; wasKilled?: boolean };
  second?: string;
  resized?: string;
  beforeChange?: string;
  /** Runs that began from one state, which give the noise. */
  repeats: string[][];
}

export type ReplayFile = ReplayVersion1 | ReplayVersion2;

/** Keeps no secret: the name of a variable stands in each one's place. */
export async function writeReplayFile(folder: string, file: ReplayVersion2, slots: SecretSlots): Promise<void> {
  const concealed = (value: object) => JSON.parse(slots.conceal(JSON.stringify(value), inJson));
  const [options, state] = [concealed({ ...file.options, on: "local" }), concealed(file.state)];
  await writeFile(join(folder, "replay.json"), encodeJson({ ...file, options, state, manner: concealed(file.manner) }));
}

export async function readReplayFile(folder: string): Promise<ReplayFile> {
  const path = join(folder, "replay.json");
  let file: ReplayFile;
  try {
    file = decodeJson(await readFile(path, "utf8"));
  } catch (error) {
    throw new InputError(
      `Cannot read ${path}: ${messageOf(error)}. Give the folder that a finding's replay command names.`,
    );
  }
  if (file?.version !== 1) requireVersion(path, file?.version, 2);
  const revealed = <Value>(value: Value): Value => JSON.parse(reveal(JSON.stringify(value), inJson));
  // A finding is often carried from CI to a laptop.
  const cwd = existsSync(file.options.cwd) ? file.options.cwd : process.cwd();
  // A finding that was stored without the option was recorded without markers.
  const options = readOptions({ ...revealed(file.options), cwd, uploadMarkers: file.options.uploadMarkers ?? false });
  // The root is removed afterwards, so it must be one of ours.
  if (file.root !== schedulerOf(options).root && !/\/spotcheck-[0-9a-f]{12}\/sweep-\w+\/work$/.test(file.root))
    throw new InputError(`${path} was edited: its root is not a sweep's folder.`);
  return file.version === 1
    ? { ...file, options }
    : { ...file, options, state: revealed(file.state), manner: revealed(file.manner) };
}
