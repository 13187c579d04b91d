import { join } from "node:path";
import { HistoryWriter } from "../../history/history-file.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import { FolderMedium } from "../media/folder.ts";
import type { Medium } from "../media/medium.ts";
import { secretsOf } from "./command.ts";
import { Starters } from "./starters.ts";

/** The parts that every run of one sweep is made with. */
export interface Rig {
  options: SweepOptions;
  medium: Medium;
  starters: Starters;
  scratch: string;
  secrets: string[];
  signal?: AbortSignal;
  newHistory(purpose: string): { name: string; writer: HistoryWriter };
  close(): Promise<void>;
}

export interface RigPlaces {
  /** The folder for the runs' histories. By default they last as long as the rig. */
  histories?: string;
  /** The medium's root, where a replay must have the recorded one. */
  root?: string;
}

export async function openRig(options: SweepOptions, places: RigPlaces, signal?: AbortSignal): Promise<Rig> {
  const scratch = scratchFolder("sweep");
  const starters = await Starters.open(options, scratch);
  const medium = new FolderMedium(options, scratch, starters.cold.isolates, places.root);
  const secrets = secretsOf(options);
  let runs = 0;
  const rig: Rig = {
    options,
    medium,
    starters,
    scratch,
    secrets,
    signal,
    newHistory(purpose) {
      const name = `${String(++runs).padStart(3, "0")}-${purpose}`;
      return { name, writer: new HistoryWriter(join(places.histories ?? scratch, `${name}.jsonl`), secrets) };
    },
    async close() {
      await starters.close();
      await medium.close();
      await removeFolder(scratch);
    },
  };
  try {
    await medium.open();
  } catch (error) {
    await rig.close();
    throw error;
  }
  return rig;
}
