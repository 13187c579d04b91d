import type { Guard, Mount, RunEnd } from "../../../hosts/runner.ts";
import type { Kept } from "../../../hosts/set-aside.ts";
import type { SweepOptions } from "../../../model/verify-options.ts";
import type { Listing } from "../listing.ts";
import type { State } from "../state.ts";
import type { StateStore } from "../state-store.ts";

/** How far the user's folders are kept from a sweep's runs. */
export type Protection =
  | { by: "layers" }
  /** `shared` are too large to copy. A tracer refuses changes to them, if `isGuarded`. */
  | { by: "a copy"; folder: string; shared: string[]; isGuarded: boolean }
  | { by: "setting aside"; folder: string; shelf: string; workingFolder: string };

/** The local half of a medium: one way to give each run its own files. */
export interface Folders {
  readonly protection: Protection;
  /** The checkpoint folder and the working folder, as the program sees them. */
  readonly location: string;
  readonly workingFolder: string;
  restore(state: State, mayShare?: boolean): Promise<FolderSlot>;
  close(): Promise<Kept[]>;
}

export interface FolderSlot {
  mounts?: Mount[];
  guard?: Guard;
  /** It must be told which files the run made. */
  listsWhatItMade?: boolean;
  /** Set if it shares large files with other runs: the folders that are the run's own, as it sees them. */
  privateFolders?: string[];
  /** Where this process finds what the program sees at the medium's root. */
  root: string;
  /** Where the program's temporary files should go, if not into the usual folder. */
  temporary?: string;
  listState(): Listing;
  /** What the run wrote under the working folder, its checkpoint aside. */
  listOthers(): Listing;
  release(end?: RunEnd): Promise<void>;
}

/** What each way is built from. Its paths have their links resolved, as the tracer sees them. */
export interface Layout {
  options: SweepOptions;
  store: StateStore;
  scratch: string;
  root: string;
  workingFolder: string;
  /** The checkpoint folder, if it is one of the user's. */
  usersFolder?: string;
}

/** The interpreter's cache and spotcheck's own files are no part of what a program wrote. */
export const isNotTheProgramsOwn = (path: string): boolean => /(^|\/)(__pycache__|\.spotcheck(-tmp)?)$/.test(path);
