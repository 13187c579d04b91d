import type { Watcher } from "../run/watcher.ts";
import type { Reading } from "./following.ts";
import { RankKiller } from "./rank-killer.ts";
import type { Strike } from "./strike.ts";
import { Terminator } from "./terminator.ts";

/** A warned run is ended as soon as it is known what became of the warning. */
export const strikerOf = (strike: Strike, reading: Reading): Watcher =>
  strike.is === "a warning"
    ? new Terminator({ ...strike, endsOnArrival: true }, reading)
    : new RankKiller(strike, reading);
