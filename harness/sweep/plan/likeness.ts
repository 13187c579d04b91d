import { patternOf } from "../../base/names.ts";
import { digestOf, sizeOf } from "../media/state.ts";
import type { Save } from "./saves.ts";

/** Files may be named by their content or at random. */
const withoutNames = (sort: string) => sort.replace(/[#a-f]{12,}/g, "#");

/**
 * For each moment of a save, given as their sorts: what it shares with the same moment of a like save. That is the calls
 * which led to it, so a last save that goes on to write a final model is like the others until it does.
 */
export function likenessesOf({ changes }: Save, sorts: string[]): string[] {
  const plain = sorts.map(withoutNames);
  // Threads write in any order, so their saves are alike only as wholes.
  const unordered = changes.some(({ background }) => background) && digestOf(String([...new Set(plain)].sort()));
  const counts = new Map<string, number>();
  let shape = "";
  const moments = plain.map((sort, index) => {
    if (sort !== plain[index - 1]) shape = unordered || digestOf(shape + sort);
    counts.set(sort, (counts.get(sort) ?? 0) + 1);
    return `${shape} ${sort} ${counts.get(sort)}`;
  });

  const { state } = changes.at(-1) as Save["changes"][number];
  const written = [...new Set(changes.flatMap(({ paths }) => paths))];
  // A save that lacks a part is smaller.
  const sizes = written.map((path) => `${patternOf(path)} ${Math.round(2 * Math.log2(1 + sizeOf(state.get(path))))}`);
  const whole = digestOf(withoutNames(String(sizes.filter((each) => !each.endsWith(" 0")))));
  return [...moments.slice(0, -1), `${shape} ${whole}`];
}
