import type { Expectation } from "../../judge/expectation.ts";
import type { CrashPoint } from "../plan/crash-point.ts";
import type { Planner } from "../plan/plan.ts";
import type { RecordedProgram } from "../record/record.ts";
import type { Running } from "../run/order.ts";
import type { WarnedRun } from "../schedulers/scheduler.ts";

/** One way of breaking a run: the states to restart from, and the runs that it takes to know them. */
export interface Fault {
  /** As `--faults` has it. */
  name?: string;
  plan?: Planner;
  /**
   * Makes further runs, and gives the fault as it then stands. It is first called once some finished saves have been
   * tried. If what it gives has a `record` too, that is called once all the points so far have been.
   */
  record?(input: FaultInput): Promise<Fault>;
  /** It goes on from the first finished save, so the restart from there is to be recorded as it runs. */
  resumesFromFirstSave?: boolean;
  /** Why it could not be tried on this program, given all the points. */
  whyUntried?(points: readonly CrashPoint[]): Hindrance | undefined;
  /** The runs that it gave a scheduler's notice. */
  warned?: WarnedRun[];
}

export type Hindrance =
  "no handler" | "withheld" | "no save" | "no older save" | "one process" | "no tracing" | "another command";

export const untried = (hindrance: Hindrance): Fault => ({ whyUntried: () => hindrance });

export interface FaultInput extends Running {
  recording: RecordedProgram;
  isTraced: boolean;
  expectation: Expectation;
  /** The points from which a restart has gone on soundly. */
  sound: SoundStart[];
  /** How many runs it may make at once. */
  jobs: number;
  lives: LaterLives;
}

/** What further runs have shown, as plain data under what they were made for. None need then be made twice. */
export type LaterLives = Map<string, unknown>;

export interface SoundStart {
  point: CrashPoint;
  pickUp: number;
}
