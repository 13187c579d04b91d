import type { HistoryWriter } from "../../history/history-file.ts";
import type { Runner } from "../../hosts/runner.ts";
import type { SaveReader } from "../../hosts/save-reader.ts";
import type { Media } from "../media/media.ts";
import type { State } from "../media/state.ts";
import type { Running } from "./order.ts";
import type { Warmer } from "./warmer.ts";

/** The parts that every run of one sweep is made with. A stage that can do with `Running` takes only that. */
export interface Rig extends Running, Omit<Media, "close" | "afterLauncher"> {
  /** The supervisor of cold runs. */
  cold: Runner;
  warmer: Warmer;
  saveReader: SaveReader;
  isTraced: boolean;
  /** What a run finds that begins with no checkpoint: the files that a launcher made for it. */
  start: State;
  /** It grows as the program opens `.env` files. */
  secrets: string[];
  gpusInUse: Set<object>;
  /** By path. The first run to leave a save decides, since its keys could not be compared with another's digest. */
  isReadByKey: Map<string, boolean>;
  /** The user's. */
  signal?: AbortSignal;
  /** Its reason is an `OutOfTime`. */
  timeUp: AbortSignal;
  newHistory(purpose: string): { name: string; writer: HistoryWriter };
}
