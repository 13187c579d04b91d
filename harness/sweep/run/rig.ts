import { join } from "node:path";
import { HistoryWriter } from "../../history/history-file.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import type { Kept } from "../../hosts/set-aside.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import { Medium, type MediumPlaces } from "../media/medium.ts";
import { secretsOf } from "./command.ts";
import { type SchedulerStandIns, standInForSlurm } from "./scheduler.ts";
import { environmentOf, Starters } from "./starters.ts";

/** The parts that every run of one sweep is made with. */
export interface Rig {
  options: SweepOptions;
  medium: Medium;
  starters: Starters;
  scratch: string;
  /** The part of `scratch` that runs can write to. */
  exchange: string;
  scheduler: SchedulerStandIns;
  /** It grows as the program opens `.env` files. */
  secrets: string[];
  signal?: AbortSignal;
  newHistory(purpose: string): { name: string; writer: HistoryWriter };
  /** Returns what it left beside the user's folder. */
  close(): Promise<Kept[]>;
}

export interface RigPlaces extends MediumPlaces {
  /** The folder for the runs' histories. By default they last as long as the rig. */
  histories?: string;
}

export async function openRig(options: SweepOptions, places: RigPlaces, signal?: AbortSignal): Promise<Rig> {
  const scratch = scratchFolder("sweep");
  const exchange = scratchFolder("exchange", scratch);
  const starting = Starters.open(options, scratch, exchange);
  const release = () =>
    starting
      .then(
        (each) => each.close(),
        () => {},
      )
      .then(() => removeFolder(scratch));
  // The medium reads the user's AWS settings while Python starts.
  const runner = starting.then(({ cold }) => cold);
  const opened = Promise.all([starting, Medium.open(options, { scratch, exchange }, runner, places), runner]);
  const [starters, medium] = await opened.catch(async (error) => {
    await release();
    throw error;
  });
  const secrets = secretsOf(options);
  let runs = 0;
  return {
    options,
    medium,
    starters,
    scratch,
    exchange,
    scheduler: standInForSlurm(scratch, environmentOf(options), options.signal),
    secrets,
    signal,
    newHistory(purpose) {
      const name = `${String(++runs).padStart(3, "0")}-${purpose}`;
      return { name, writer: new HistoryWriter(join(places.histories ?? scratch, `${name}.jsonl`), secrets) };
    },
    async close() {
      const kept = await medium.close();
      await release();
      return kept;
    },
  };
}
