import type { Dialect } from "../history/reader/dialect.ts";
import type { Trace } from "../history/trace.ts";
import type { Part } from "../model/parts.ts";

/** What the user says of the comparison. */
export interface Comparison {
  /** Compare only these. The user vouches that they depend on what was learned. */
  metrics?: string[];
  ignore: string[];
  /** The parts that a restart need not restore. */
  allow?: Part[];
  tolerance: { absolute: number; relative: number };
}

/** A save that was finished when the run was killed. */
export interface FinishedSave {
  /** The kinds of file that it wrote: their paths, digits aside. Files that only grow are left out. */
  files: string[];
}

/** What is known of a kill. Steps are given as indexes into the reference's points. */
export interface Kill {
  /** The last step that had been told of, or -1. */
  reached: number;
  /** When, by the reference's clock. */
  at: number;
  /** The index of the restart from the state just before. Picking up before any earlier one did is lost work. */
  previous?: number;
  /** Set if the state is the one that this save left. */
  save?: FinishedSave;
  /** The step beyond which a restart has skipped some. It is not known if the program tells of its steps late. */
  furthest?: number;
  /** Whether the newest save fell between two lines, if that is known. */
  betweenLines?: boolean;
  /** Whether the run may have had no step left. By default that follows from what it had told of. */
  mayBeOver?: boolean;
  /** Removing checkpoints once training is over loses no work. */
  isCleanUp?: boolean;
  /** The step that the restart must not go back before, and what says so. */
  floor?: { step: number; by: FloorReason };
  /** The run that was killed had other random numbers than the reference. */
  isOtherRun?: boolean;
}

export type FloorReason = "signal" | "earlier-restart" | "finished-save" | "unused-save" | "stored-finding";

/** One kill, and the runs that began from the state that it left. None means that it was not tried. */
export interface Restart {
  kill: Kill;
  /** The last that was not slowed is judged. The others measure noise. */
  runs: Trace[];
  /** The run was killed in its turn, so its end says nothing. */
  isCutShort?: boolean;
}

export interface Evidence {
  dialect: Dialect;
  /** The run that the restarts were cut from. */
  reference: Trace;
  /** The run that they were really cut from, if that is not the reference. */
  origin?: Trace;
  /** Another run from the very beginning. */
  second?: Trace;
  /** An undisturbed run with as many ranks as the restarts have, if the reference has another number. */
  resized?: Trace;
  /**
   * Set for a job, which cannot be restarted twice from one state. Its `second` is its own first attempt, and the
   * differences from the reference there are all that is known of its noise.
   */
  isJob?: boolean;
  /** The reference was made on other hardware than the states, so only what two such runs agree on can be asked of a restart. */
  isElsewhere?: boolean;
  restarts: Restart[];
  comparison: Comparison;
}
