import type { RunEnd } from "../../../hosts/runner.ts";
import type { Kept } from "../../../hosts/set-aside.ts";
import type { FileWorld, ImportWorld } from "../../../hosts/world.ts";
import type { SweepOptions } from "../../../model/verify-options.ts";
import { isUnder, type Listing } from "../listing.ts";
import type { State } from "../state.ts";
import type { StateStore } from "../state-store.ts";

/** How the user's folders are kept from a sweep's runs. */
export type Protection =
  | { by: "layers" }
  | {
      by: "a copy";
      folder: string;
      /** These are too large to copy. */
      shared: string[];
      /** Which real files a tracer refuses changes to. Anything less than all takes `--unprotected`. */
      guards: "all" | "the working folder" | "none";
      /** The real checkpoint folder is used, and its files wait on the shelf. */
      setAside?: { folder: string; shelf: string };
    };

/** Folders outside the working one, and whether each holds saves. The deepest that holds a path decides. */
export type SavedFolders = Readonly<Record<string, boolean>>;

export function isSavedIn(folders: SavedFolders, path: string): boolean {
  const [deepest = ""] = Object.keys(folders)
    .filter((folder) => isUnder(path, folder))
    .sort((a, b) => b.length - a.length);
  return folders[deepest] ?? false;
}

/** The name of a run's temporary folder, where that lies among the user's own. */
export const TEMPORARY_FOLDER = ".spotcheck-tmp";

export interface Restoring {
  /** Only a traced run may share its large files with others. */
  mayShare?: boolean;
  elsewhere?: SavedFolders;
}

/** One way to give each run its own files. */
export interface Folders {
  readonly protection: Protection;
  /** The checkpoint folder and the working folder, as the program sees them. */
  readonly location: string;
  readonly workingFolder: string;
  restore(state: State, how?: Restoring): Promise<FolderSlot>;
  /** Nothing, if an interpreter with no supervisor cannot be kept from the user's files. */
  forImports(): Promise<{ world: ImportWorld; env?: Record<string, string> } | undefined>;
  /** Returns what it left beside the user's folder. */
  close?(): Promise<Kept[]>;
}

export interface FolderSlot {
  world: FileWorld;
  /** It shares large files with other runs. */
  shares?: boolean;
  /** Where this process finds what the program sees at the root. */
  root: string;
  /** The program's temporary files go to `tmp` in the root, and not into the usual folder. */
  hasTemporary: boolean;
  env?: { HOME: string };
  isSaved?: SavedFolders;
  listState(): Listing;
  /** What the run wrote under the working folder, its checkpoint aside. */
  listOthers(): Listing;
  /** All that it left outside the working folder, where that could be part of its checkpoint. */
  listElsewhere?(): Listing;
  release(end?: RunEnd): Promise<void>;
}

/** What each way is built from. Its paths have their links resolved, as the tracer sees them. */
export interface Layout {
  options: SweepOptions;
  store: StateStore;
  scratch: string;
  /** The one real folder that runs write to: the probe's lines, and the list of their libraries. */
  exchange: string;
  root: string;
  /** Where the scheduler mounts a disk for the job. The root is that, on a system with mounts. */
  schedulersRoot?: string;
  workingFolder: string;
  /** The checkpoint folder, if it is one of the user's. */
  usersFolder?: string;
}

/** The interpreter's cache and spotcheck's own files are no part of what a program wrote. */
export const isNotTheProgramsOwn = (path: string): boolean => /(^|\/)(__pycache__|\.spotcheck(-tmp)?)$/.test(path);
