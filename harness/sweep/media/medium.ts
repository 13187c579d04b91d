import type { RunEnd, RunRequest } from "../../hosts/runner.ts";
import type { State } from "./state.ts";
import type { StateStore } from "./state-store.ts";

/** Where a program keeps its checkpoints. */
export interface Medium {
  /** What `{checkpoint_dir}` becomes. It is the same for every run, since checkpoints often hold absolute paths. */
  readonly location: string;
  /** Its parent, which a replay must have again. */
  readonly root: string;
  /** Whether two runs can each have a state of their own at once. */
  readonly canShare: boolean;
  readonly store: StateStore;
  /** Gives one run a state to begin with. */
  restore(state: State): Promise<Slot>;
  close(): Promise<void>;
}

/** One run's share of a medium. */
export interface Slot {
  /** The checkpoint folder as this process sees it. */
  readonly folder: string;
  readonly mount?: RunRequest["mount"];
  readonly env: Record<string, string>;
  /** The state as it is now. `touched` are paths that may have changed too lately for their times to show it. */
  record(touched?: ReadonlySet<string>): State;
  /** Changes whenever the state does. */
  stamp(): string;
  /** The restored files that the run read, if that can be told. */
  filesRead(end: RunEnd): string[] | undefined;
  release(): Promise<void>;
}
