import type { Dialect } from "../history/reader/dialect.ts";
import type { Trace } from "../history/trace.ts";
import type { Part } from "../model/parts.ts";

/** What the user says of the comparison. */
export interface Comparison {
  /** Beside the seam, compare only these. The user vouches that they depend on what was learned. */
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
  /** The last step that had been told of when it began. One that is written in the background ends later. */
  begun?: number;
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
  /** The size of the largest file of that save, or of the one that a signal caused. */
  savedBytes?: number;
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
  /** The run that was killed, if that is a further one of the reference's, which noise may have led elsewhere. */
  origin?: Trace;
}

/** What the judge is given. A sweep, a replay and a job differ only in the runs that they have to put here. */
export interface Case {
  dialect: Dialect;
  /** The run that the restarts are compared with. */
  reference: Trace;
  /** The run that they were cut from, if that is not the reference. */
  origin?: Trace;
  /** Another run from the very beginning. */
  second?: Trace;
  /** An undisturbed run with as many ranks as the restarts have, if the reference has another number. */
  resized?: Trace;
  /**
   * Set where the restarts run a changed command: an undisturbed run of the one that was killed, whose steps the kills
   * are given in. The reference is then a run of the changed one.
   */
  beforeChange?: Trace;
  restarts: Restart[];
  /** Further runs that began from one state, and so show the noise. */
  repeats?: Trace[][];
  comparison: Comparison;
}
