// What a stage asks of a run, and what it gets back. A stage needs no more than this, and so no process to be tested.

import type { History } from "../../history/events.ts";
import type { RunEnd } from "../../hosts/runner.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import type { Places } from "../media/media.ts";
import type { State } from "../media/state.ts";
import type { Comeback, LaunchOptions } from "./launch-options.ts";
import type { OutputMark } from "./live-history.ts";
import type { Watcher } from "./watcher.ts";

export interface RunOrder {
  /** Names its history. */
  purpose: string;
  state: State;
  comeback?: Comeback;
  launch: LaunchOptions;
  watchers?: Watcher[];
  slowed?: boolean;
  /** It shows how a user would see the program, and nothing is compared with its saves. */
  isUndisturbed?: boolean;
  /** Learn from it what there is to warm: the Pythons that it starts, and the libraries that they import. */
  teaches?: boolean;
  /** Which process a signal reaches matters, so each must be the one that its parent started. */
  isSignalled?: boolean;
  /** No other run is compared with it. */
  isOnlyJudged?: boolean;
  /** Restarts may pick up at any of its updates, so the probe follows each in full. */
  isReference?: boolean;
  /** Trace all that it could learn of its state, so that it can stand for states that differ elsewhere. */
  keepsFootprint?: boolean;
  /** Each Python of it writes its stack into this folder when it gets SIGVTALRM. */
  stacksIn?: string;
  /** Set for a run that is stepped through: its folder of notes, and what makes its restarts alike. */
  diagnosis?: { folder: string; hashSeed?: string };
}

export interface Run {
  history: History;
  end: RunEnd;
  seconds: number;
  marks: OutputMark[];
  /** The port that it was told to use. */
  ownPort: number;
  /** The user's own objects that it read. */
  objectsRead: string[];
  /** Of a reference: the `--artifact` globs that matched nothing. */
  unmatchedGlobs: string[];
}

export type RunProgram = (order: RunOrder) => Promise<Run>;

/** What a stage makes its runs with. */
export interface Running {
  options: SweepOptions;
  places: Places;
  run: RunProgram;
}
