import type { HistoryWriter } from "../../history/history-file.ts";
import type { Media } from "../media/media.ts";
import type { Running } from "./order.ts";
import type { Starters } from "./starters.ts";

/** The parts that every run of one sweep is made with. A stage that can do with `Running` takes only that. */
export interface Rig extends Running, Omit<Media, "close">, Omit<Starters, "close"> {
  /** It grows as the program opens `.env` files. */
  secrets: string[];
  gpusInUse: Set<object>;
  /** By path. The first run to leave a save decides, since its keys could not be compared with another's digest. */
  isReadByKey: Map<string, boolean>;
  signal?: AbortSignal;
  newHistory(purpose: string): { name: string; writer: HistoryWriter };
}
