import { pause } from "../../base/clock.ts";
import type { HeldCall, RunControl, RunEnd } from "../../hosts/runner.ts";
import type { ObjectVerb } from "../../storage/s3-layer/layer.ts";
import type { Listing } from "../media/listing.ts";
import type { Slot } from "../media/media.ts";
import type { LiveHistory } from "./live-history.ts";

/** A run in progress, as its watchers see it. */
export interface LiveRun extends RunControl {
  /** From now on, no history or report shows these. */
  keepSecret(secrets: string[]): void;
  slot: Slot;
  log: LiveHistory;
  /** If not, no call is held, and it can only be sampled. */
  isTraced: boolean;
  /** Records the rows that its metric files have gained. Its state need not be listed again if it just was. */
  readMetricFiles(state?: Listing): void;
  /** Kills a run that has shown all that it had to. What it leaves is not read. */
  stop(why: string): Promise<void>;
}

/** Something that follows a run: it may hold it, record its states, or end it. */
export interface Watcher {
  /** Which calls to be told of, where the run is traced. */
  pauses?: "changes" | "output" | "all";
  /** Output is not held until there is this much. */
  pausesFrom?: number;
  tickMs?: number;
  onStart?(run: LiveRun): void;
  /**
   * It may answer how many more calls of that sort it need not hear of, unless something is printed first.
   * Minus the number of an error fails the call with that.
   */
  onCall?(call: HeldCall, run: LiveRun): Promise<number | undefined> | number | undefined;
  /** Called once an object has changed, and before the program hears so. */
  onObject?(uri: string, verb: ObjectVerb, run: LiveRun): void;
  /** Called again and again while the run lasts. */
  onTick?(run: LiveRun): void | Promise<void>;
  onEnd?(run: LiveRun, end: RunEnd): void;
}

/** Returns the function that ends the ticks. A watcher's failure kills the run, and is thrown from there. */
export function startTicking(run: LiveRun, watchers: Watcher[]): () => Promise<void> {
  const over = new AbortController();
  const loops = watchers.map(async (watcher) => {
    while (watcher.onTick && (await pause(watcher.tickMs ?? 250, over.signal))) await watcher.onTick(run);
  });
  const all = Promise.all(loops);
  all.catch(run.kill);
  return async () => {
    over.abort();
    await Promise.allSettled(loops);
    await all;
  };
}
