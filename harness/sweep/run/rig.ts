import type { HistoryWriter } from "../../history/history-file.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import type { Media } from "../media/media.ts";
import type { RunProgram } from "./order.ts";
import type { Starters } from "./starters.ts";

/** The parts that every run of one sweep is made with. No stage knows of it: each declares the few that it uses. */
export interface Rig extends Omit<Media, "close">, Omit<Starters, "close"> {
  options: SweepOptions;
  /** It grows as the program opens `.env` files. */
  secrets: string[];
  gpusInUse: Set<object>;
  isReadByKey: Map<string, boolean>;
  signal?: AbortSignal;
  newHistory(purpose: string): { name: string; writer: HistoryWriter };
  run: RunProgram;
}
