// What is done to a run while it goes, as plain data, so that a finding can be seen again.
import type { Notice } from "../schedulers/scheduler.ts";

/** Each is counted from the step with this index in the reference. */
export type Cue = { step: number } & (
  | { during?: undefined }
  | { during: "a step"; afterMs: number }
  | { during: "an accumulation window" | "a save"; call: number }
);

export interface Termination {
  notice: Notice;
  cue: Cue;
  /** The cue is counted from when the run has told of this many steps. */
  afterSteps: number;
  /** No step of interest is printed before this much output. */
  pausesFrom: number;
  /** By default the notice is simply given. The others show whether it gets to the program, and what that would do with it. */
  way?: "during a long save" | "straight to the program";
  endsOnArrival?: boolean;
}

export interface RankDeath {
  rank: number;
  afterSteps: number;
  /** It dies before this one of its own changes to the checkpoint from then on. With none, it dies at once. */
  call?: number;
}

export type Strike = ({ is: "a warning" } & Termination) | ({ is: "a rank's death" } & RankDeath);
