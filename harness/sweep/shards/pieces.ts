// The content of a recording's files, as one file that another machine's store can be filled from.
import { open, writeFile } from "node:fs/promises";
import { InputError } from "../../base/errors.ts";
import type { Origin } from "../media/chunks.ts";
import type { FileEntry } from "../media/state.ts";
import type { StateStore } from "../media/state-store.ts";
import { asBytes, reveal, type SecretSlots } from "../replay/secret-slots.ts";

/** In the order of the file. */
export type PieceIndex = { name: string; length: number; hadSecret: boolean; origin: Origin }[];

const LONGEST_SECRET = 8192;

export async function writePieces(
  file: string,
  entries: FileEntry[],
  { store, secrets }: { store: StateStore; secrets: string[] },
  slots: SecretSlots,
): Promise<PieceIndex> {
  const textOf = (name: string) => store.piece(name).toString("latin1");
  const seams = new Set(entries.flatMap(({ chunks }) => chunks.slice(1).map((name, at) => `${chunks[at]} ${name}`)));
  for (const seam of secrets.length > 0 ? seams : []) {
    const [before = "", after = ""] = seam.split(" ");
    const [end, start] = [textOf(before).slice(-LONGEST_SECRET), textOf(after).slice(0, LONGEST_SECRET)];
    const liesAcross = (secret: string) =>
      (end.slice(1 - secret.length) + start.slice(0, secret.length - 1)).includes(secret);
    if (secrets.map((secret) => Buffer.from(secret).toString("latin1")).some(liesAcross))
      throw new InputError(
        "A checkpoint holds a secret at a place where it cannot be taken out, so no recording was written. Keep the secret out of the program's saves.",
      );
  }

  // Each goes with the largest file that has it, which restarts can then link to.
  const origins = new Map<string, Origin>();
  for (const [number, { chunks }] of entries.toSorted((a, b) => b.size - a.size).entries())
    for (const [at, name] of chunks.entries()) if (!origins.has(name)) origins.set(name, [`shared ${number}`, at]);
  const index: PieceIndex = [];
  function* concealed() {
    for (const [name, origin] of origins) {
      const text = textOf(name);
      const safe = slots.conceal(text, asBytes);
      index.push({ name, length: safe.length, hadSecret: safe !== text, origin });
      yield Buffer.from(safe, "latin1");
    }
  }
  await writeFile(file, concealed());
  return index;
}

export async function readPieces(file: string, index: PieceIndex, store: StateStore): Promise<void> {
  const handle = await open(file);
  try {
    for (const { name, length, hadSecret, origin } of index) {
      const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(length), 0, length);
      const stored = buffer.subarray(0, bytesRead);
      const bytes = hadSecret ? Buffer.from(reveal(stored.toString("latin1"), asBytes), "latin1") : stored;
      if (store.addPiece(bytes, origin) !== name)
        throw new InputError(
          "The recording's checkpoints are damaged, or a SPOTCHECK_SECRET variable is wrong. Copy the recording again, or record again.",
        );
    }
  } finally {
    await handle.close();
  }
}
