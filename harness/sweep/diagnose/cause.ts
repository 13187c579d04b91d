import type { Series } from "../../history/reader/curve.ts";
import type { Trace } from "../../history/trace.ts";
import type { Expectation } from "../../judge/expectation.ts";
import type { Inspection } from "../../judge/inspect.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import type { Suspect } from "../confirm/groups.ts";
import type { Storage } from "../media/bucket-mounts.ts";
import type { Action, CrashPoint } from "../plan/crash-point.ts";
import type { Trials } from "../restart/trials.ts";
import type { NewFolder } from "./new-folder.ts";
import type { LostWarning } from "./warning.ts";

/** Why a restart went wrong, as far as its files show. Each is given only where the evidence shows it. */
export type Cause =
  | { is: "unfinished file" | "file outside" | "position not restored"; path: string }
  /** `missing` is a file that the save had still to write. */
  | { is: "unfinished save"; missing?: string }
  | { is: "pointer first"; pointer: string; missing: string }
  /** `pointer` is what would have led the restart to it. */
  | { is: "left over"; path: string; pointer?: string }
  | { is: "partly synced" | "second resume" | "own save refused" }
  | { is: "reads nothing"; written: string[] }
  | { is: "no save on the signal"; signal: string }
  | { is: "signal in a save" | "signal in a step" | "ranks stop apart" | "pointer of the handler" }
  | { is: "unlike other saves" }
  | { is: "two saves"; fresh: string; old: string }
  | { is: "old save gone"; path: string; isDeleted: boolean }
  | { is: "old save forgotten" | "newest save deleted" | "half deleted" | "numbered again"; path: string }
  | { is: "older save read"; read: string; unread: string }
  | { is: "begins again"; series: Series }
  | { is: "full count again" }
  | LostWarning
  | NewFolder
  | { is: "refused by the mount"; storage: Storage; call: string; path: string }
  /** `next` is what the program did to its files, although the write to `path` had failed. */
  | { is: "goes on after a failed write"; path: string; next: Action }
  | {
      is: "no fall-back";
      path: string;
      how: "cut short" | "emptied" | "missing";
      does: "fails" | "starts over" | "trains on";
    }
  | { is: "a save without a rank"; rank: number; missing?: string }
  | { is: "waits for a dead rank"; rank: number }
  | { is: "started anew without resuming" }
  | { is: "overridden by the save"; keys: string[] };

export interface SweepResults {
  points: readonly CrashPoint[];
  inspections: readonly (Inspection | undefined)[];
  trials: Trials;
  /** The kinds of file that the recorded run wrote outside its checkpoint, and whether it did so again and again. */
  outside: Readonly<Record<string, boolean>>;
  workingFolder: string;
  expectation: Expectation;
  options: Pick<SweepOptions, "cwd" | "storage" | "resume">;
  /** How many steps the undisturbed run has. */
  steps: number;
}

/** `read` is what the suspect's restart read of its state. */
export type Evidence = Suspect & SweepResults & Pick<Trace, "read">;
