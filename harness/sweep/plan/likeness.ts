import { patternOf } from "../../base/names.ts";
import { digestOf, sizeOf } from "../media/state.ts";
import type { Save } from "./saves.ts";

/** Files may be named by their content or at random. */
const withoutNames = (sort: string) => sort.replace(/[#a-f]{12,}/g, "#");

/** For each moment of a save, given as their sorts: what it shares with the same moment of a like save. */
export function likenessesOf({ changes }: Save, sorts: string[]): string[] {
  const plain = sorts.map(withoutNames);
  const calls = plain.filter((sort, index) => sort !== plain[index - 1]);
  // Threads write in any order.
  const isOrdered = !changes.some(({ background }) => background);
  const shape = digestOf(String(isOrdered ? calls : [...new Set(calls)].sort()));
  const counts = new Map<string, number>();
  const moments = plain.slice(0, -1).map((sort) => {
    counts.set(sort, (counts.get(sort) ?? 0) + 1);
    return `${shape} ${sort} ${counts.get(sort)}`;
  });

  const { state } = changes.at(-1) as Save["changes"][number];
  const written = [...new Set(changes.flatMap(({ paths }) => paths))];
  // A save that lacks a part is smaller.
  const sizes = written.map((path) => `${patternOf(path)} ${Math.round(2 * Math.log2(1 + sizeOf(state.get(path))))}`);
  return [...moments, `${shape} ${digestOf(withoutNames(String(sizes.filter((each) => !each.endsWith(" 0")))))}`];
}
