import { join } from "node:path";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import type { SaveReader, SaveSummary } from "../../hosts/save-reader.ts";
import type { Media } from "./media.ts";
import type { State } from "./state.ts";

/** What these files of a recorded state hold, key by key. */
export type ReadSaves = (state: State, paths: string[]) => Promise<SaveSummary[]>;

export function savesReaderOf({ store, places }: Pick<Media, "store" | "places">, reader: SaveReader): ReadSaves {
  return async (state, paths) => {
    const folder = scratchFolder("saves", places.scratch);
    const files = paths.map((path) => join(folder, path));
    return store
      .restore(state, folder)
      .then(() => reader.read(files))
      .finally(() => removeFolder(folder));
  };
}
