// What is done to a run while it goes, as plain data, so that a finding can be seen again.
import type { Watcher } from "../run/watcher.ts";
import type { Reading } from "./following.ts";
import { type RankDeath, RankKiller } from "./rank-killer.ts";
import { type Termination, Terminator } from "./terminator.ts";

export type Strike = ({ is: "a warning" } & Termination) | ({ is: "a rank's death" } & RankDeath);

/** A warned run is ended as soon as it is known what became of the warning. */
export const strikerOf = (strike: Strike, reading: Reading): Watcher =>
  strike.is === "a warning"
    ? new Terminator({ ...strike, endsOnArrival: true }, reading)
    : new RankKiller(strike, reading);
