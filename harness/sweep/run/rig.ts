import type { HistoryWriter } from "../../history/history-file.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import type { Media } from "../media/media.ts";
import type { Starters } from "./starters.ts";

/** The parts that every run of one sweep is made with. Only `run/` and the commands that open one see it. */
export interface Rig {
  options: SweepOptions;
  media: Media;
  starters: Starters;
  /** It grows as the program opens `.env` files. */
  secrets: string[];
  gpusInUse: Set<Record<string, string>>;
  signal?: AbortSignal;
  newHistory(purpose: string): { name: string; writer: HistoryWriter };
}
