// Finds a live value in the files of a checkpoint, by its content.
import { groupBy } from "../../base/group-by.ts";
import type { SaveContents } from "../../hosts/save-reader.ts";
import type { Content, Place, Value } from "./notes.ts";

/** A key of a checkpoint's file. */
export interface Held {
  path: string;
  key: string;
}

type Entry = Held & Content;

export class Saved {
  readonly #entries: Entry[];
  readonly #byMark: Map<string, Entry[]>;
  /** Each file that the restart reads could be taken apart, so it loads nothing that is not found. */
  readonly isWhole: boolean;
  /** The files that could not be. */
  readonly unparsed: string[];

  /** The files come in the order in which they are to be searched. */
  constructor(files: ReadonlyMap<string, SaveContents>, read: string[]) {
    this.#entries = [...files].flatMap(([path, { keys }]) => keys.map((each) => ({ ...each, path })));
    this.#byMark = groupBy(this.#entries, ({ mark }) => mark);
    this.unparsed = [...files].flatMap(([path, { isWhole }]) => (isWhole ? [] : path));
    this.isWhole = !this.unparsed.some((path) => read.length === 0 || read.includes(path));
  }

  /** Zeros and small counts are found anywhere, so those must be under a key like the program's name for them. */
  find(value: Value | undefined, place: Place): Held | undefined {
    const { contents = [], stacked } = value ?? {};
    const pieces = contents.map(({ mark }) => this.#byMark.get(mark) ?? []);
    const inPieces = pieces.every(({ length }) => length > 0) ? (pieces[0] ?? []) : [];
    const found = [...inPieces, ...(this.#byMark.get(stacked ?? "") ?? [])];
    // The few numbers of a buffer's entry are distinct only all together.
    const isDistinct =
      contents.some((each) => each.isDistinct) && (place.kind !== "container" || (value?.count ?? 0) > 0);
    const entry = found.find((each) => isNamedLike(each, place)) ?? (isDistinct ? found[0] : undefined);
    return entry && { path: entry.path, key: entry.key };
  }

  /** The first part of each key of a file. */
  topKeysOf(path: string): string[] {
    return [
      ...new Set(this.#entries.flatMap((each) => (each.path === path ? (each.key.split(".")[0] as string) : []))),
    ];
  }

  findRounded(value: Value): Held | undefined {
    const [content] = value.contents;
    const entry = content && this.#entries.find((each) => isRounded(content, each));
    return entry && { path: entry.path, key: entry.key };
  }

  /** A key that has the program's name for a number, whatever it holds. */
  findByName({ path }: Place): Held | undefined {
    const name = String(path.at(-1)?.key);
    const entry = this.#entries.find(
      ({ key }) => key.split(".").length <= path.length + 1 && key.split(".").at(-1) === name,
    );
    return entry && { path: entry.path, key: entry.key };
  }
}

const wordsOf = (text: string): string[] => text.toLowerCase().match(/[a-z]+/g) ?? [];

function isNamedLike({ key, path }: Held, place: Place): boolean {
  // A scheduler's `last_epoch` is not the program's "epoch", though the two count alike.
  if (place.owner)
    return key.split(".").at(-1) === String(place.path.at(-1)?.key) && (key.includes(".") || !/^(step|lr)$/.test(key));
  const own = wordsOf(String(place.path.findLast((each) => typeof each.key === "string")?.key ?? place.name));
  const theirs = wordsOf(key.split(".").findLast((each) => /[a-z]/i.test(each)) ?? path.replace(/.*\/|\..*/g, ""));
  const [fewer, more] = own.length < theirs.length ? [own, theirs] : [theirs, own];
  const holder = wordsOf(place.path.at(-2)?.name ?? "").at(-1) ?? "";
  // An optimizer's `step` is no variable of that name, nor the other way round.
  const isAsDeep = /\.\d+\./.test(key) === /\[(?!")/.test(place.name) || wordsOf(key).includes(holder);
  const isInTuple = /\.\d$/.test(key) && theirs.includes(holder);
  return isInTuple || (fewer.length > 0 && fewer.every((word) => more.includes(word)) && isAsDeep);
}

/** Whether each number is the other's with fewer digits. Weights that are one update apart are close too, but not so. */
export function isRounded(exact: Content, rough: Content): boolean {
  if (!exact.isDistinct || exact.mark === rough.mark || exact.mark.split(":")[0] !== rough.mark.split(":")[0])
    return false;
  const pairs = exact.sample.map((value, index) => [value, rough.sample[index] ?? Number.NaN] as const);
  if (pairs.every(([a, b]) => a === b) || pairs.every(([, b]) => b === 0)) return false;
  const lastBit = (value: number, bits: number) => 2 ** (Math.floor(Math.log2(Math.abs(value))) + 1 - bits);
  const isAt = (unitOf: (value: number) => number) =>
    pairs.every(([a, b]) => {
      const unit = unitOf(a);
      return (
        a === b ||
        (Math.abs(a - b) <= 0.5001 * unit &&
          Math.abs(b - Math.round(b / unit) * unit) <=
            2e-7 * Math.abs(b) * Number(unit > 1e-5 * Math.abs(b)) + 1e-6 * unit)
      );
    });
  const inHalf = (value: number) => Math.max(lastBit(value, 11), 2 ** -24);
  const binary = [(value: number) => lastBit(value, 8), inHalf, (value: number) => lastBit(value, 24)];
  return binary.some(isAt) || [2, 3, 4, 5, 6, 7, 8].some((decimals) => isAt(() => 10 ** -decimals));
}
