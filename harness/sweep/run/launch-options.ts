import type { SavedFolders } from "../media/folders/folders.ts";

/** How to start the program, and what an earlier run of it showed. */
export interface LaunchOptions {
  warm?: boolean;
  /** Only the calls are held that could harm the user's files or reach the network. */
  untraced?: boolean;
  unprobed?: boolean;
  /** Python's cycle collector is spared its libraries. By default it is wherever the probe is. */
  sparesCollector?: boolean;
  /** It prints to a terminal, since it would hold its output back from a file. */
  terminal?: boolean;
  /** The kinds of file that it writes outside its checkpoint, and whether it does so again and again. */
  outside?: Readonly<Record<string, boolean>>;
  /** The folders outside the working one that hold its saves. */
  elsewhere?: SavedFolders;
  /** The files that it writes before it trains. There is nothing to resume from in those. */
  setUp?: readonly string[];
  /** What `{ranks}` becomes, if not the number that the program starts with. */
  ranks?: number;
  /** It is the command of `--resume-as`. */
  isChanged?: boolean;
  /** The mounted bucket refuses nothing, since the program would then never get to save. */
  isRefusedNothing?: boolean;
  /** How the job comes back, if an undisturbed run has seen to that itself. */
  comeback?: Comeback;
  /** Set if it uses GPUs: the variables for each of the runs that can go side by side. */
  gpus?: Record<string, string>[];
}

/** How a scheduler brings a job back, where that is not its first requeue. */
export interface Comeback {
  /** How often it has then come back. */
  restarts: number;
  /** It submitted itself again, with these words after `sbatch`. */
  submitted?: { words: string[]; cwd: string; env: Record<string, string> };
}
