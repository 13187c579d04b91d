import { InputError } from "../base/errors.ts";
import { groupBy } from "../base/group-by.ts";
import { listed } from "../base/wording.ts";
import type { SavedFile } from "../worker/protocol.ts";

/** Each rank's digests of these files, in the same order. One that it did not save has none. */
type AskDigests = (names: string[]) => Promise<(string | null)[][]>;

/**
 * The names of the files in one checkpoint. Ranks may save the same file, but only one can be stored, so their copies
 * must be alike. Only those files are hashed, which spares a sharded checkpoint a second reading.
 */
export async function mergeSavedFiles(byRank: SavedFile[][], askDigests: AskDigests): Promise<string[]> {
  const saved = byRank.flatMap((files, rank) => files.map((file) => ({ ...file, rank })));
  const byName = groupBy(saved, ({ name }) => name);
  for (const { name, rank } of saved) {
    const parts = name.split("/");
    const [file] = parts.slice(1).flatMap((_, index) => byName.get(parts.slice(0, index + 1).join("/")) ?? []);
    if (file) throw clash(`Rank ${file.rank} saved a file as ${file.name}, and rank ${rank} a folder`);
  }

  const shared = [...byName].filter(([, copies]) => copies.length > 1);
  const digests = shared.length > 0 ? await askDigests(shared.map(([name]) => name)) : [];
  const differing = shared.filter(
    ([, copies], index) => new Set(copies.map(({ rank, size }) => `${size} ${digests[rank]?.[index]}`)).size > 1,
  );
  if (differing.length === 0) return [...byName.keys()];
  const described = differing.map(([name, copies]) => `${name} (ranks ${listed(copies.map(({ rank }) => `${rank}`))})`);
  throw clash(`Ranks saved different content as ${listed(described, 3)}`);
}

const clash = (what: string) =>
  new InputError(
    `${what}. One would replace the other, so the checkpoint was not committed. Put the rank in the file's name, or save it on one rank only.`,
  );
