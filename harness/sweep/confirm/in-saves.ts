import type { Fingerprint } from "../../history/inside.ts";
import type { SaveSummary } from "../../hosts/save-reader.ts";
import type { Lost } from "../../judge/state/lost.ts";
import { isObject, type State } from "../media/state.ts";
import type { Cause } from "./cause.ts";

/** What these files of a recorded state hold, key by key. */
export type ReadSaves = (state: State, paths: string[]) => Promise<SaveSummary[]>;

const MOST_FILES = 200;

const lastNameIn = (key: string) => key.split(".").at(-1);

/** Small numbers coincide, so it must have the program's name for it too. Under another name, it is not found. */
const isSavedNumber = ({ name, size }: Fingerprint, keys: string[], [least, most]: [number, number]) =>
  keys.map(lastNameIn).includes(lastNameIn(name)) && size >= least && size <= most;

/** Looks in the state that a restart began from for what it lacked. Nothing, if the files do not show why. */
export async function whyLost(lost: Lost, state: State, readSaves: ReadSaves): Promise<Cause | undefined> {
  const { part, keys, marks = [], marksOfOtherUpdates = [], sizes, how } = lost;
  const files = [...state].filter(([path, { type }]) => type === "file" && !isObject(path));
  if (files.length === 0 || files.length > MOST_FILES || how === "swapped") return undefined;
  const attributes = part === "schedule" ? keys.map(lastNameIn).filter((key) => key !== "lr") : [];
  if (marks.length === 0 && attributes.length === 0 && !sizes) return undefined;

  const newestFirst = files.sort(([, a], [, b]) => b.mtime - a.mtime).map(([path]) => path);
  const summaries = await readSaves(state, newestFirst);
  const saved = summaries.flatMap(({ values }, index) =>
    values.map((value) => ({ value, path: newestFirst[index] as string })),
  );
  const find = (isIt: (value: Fingerprint) => unknown) => {
    const found = saved.find(({ value }) => isIt(value));
    return found && { path: found.path, key: found.value.name.split(".")[0] ?? "" };
  };
  if (sizes) {
    const held = find((value) => isSavedNumber(value, keys, sizes));
    return held && { is: "not loaded", ...held };
  }
  const hasOneOf = (wanted: string[]) => (value: Fingerprint) => value.marks?.some((mark) => wanted.includes(mark));
  const held = find(hasOneOf(marks)) ?? find(({ name }) => attributes.includes(lastNameIn(name)));
  // A generator or a scheduler is known only by its shape, so it may be the right one or not.
  if (held) return { is: part === "random" || part === "schedule" ? "one is saved" : "not loaded", ...held };
  const stale = find(hasOneOf(marksOfOtherUpdates));
  if (stale) return { is: "saved at another moment", ...stale };
  const isAllRead = summaries.every(({ failure }) => !failure) && !saved.some(({ value }) => value.kind === "bytes");
  // A value that is merely off may be saved in a form that bears no mark, such as another precision.
  const isAbsent = how !== "different" || part === "random";
  return isAllRead && isAbsent ? { is: "never saved" } : undefined;
}
