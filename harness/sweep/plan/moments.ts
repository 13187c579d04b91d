import { patternOf } from "../../base/names.ts";
import { cutTo, isObject, type State, sizeOf } from "../media/state.ts";
import type { Moment } from "./crash-point.ts";
import type { Save, Step } from "./saves.ts";

const LARGE_WRITE = 4096;

/** Each state of a save, with a half-written one for each large write. */
export function momentsOf({ changes }: Save): { moment: Moment; state: State; change: Step }[] {
  const wholeSizes = new Map<string, number>();
  const backwards = changes.toReversed().flatMap((change) => {
    const { state, before, action, paths } = change;
    const { path } = action;
    // An object appears whole or not at all.
    if (isObject(path) || change.isWhole) return [{ change, state, moment: { is: "after", ...action } as Moment }];
    const entry = state.get(path);
    const size = sizeOf(entry);
    const whole = Math.max(size, entry ? (wholeSizes.get(path) ?? 0) : 0);
    wholeSizes.set(path, whole);
    const writing = (bytes: number): Moment => ({ is: "while writing", path, bytes, whole });
    const isPartial = entry?.type === "file" && size < whole && action.did !== "renaming";
    const own = { change, state, moment: isPartial ? writing(size) : ({ is: "after", ...action } as const) };
    const old = sizeOf(before.get(path));
    if (entry?.type !== "file" || paths.length > 1 || !before.has(path) || size - old < LARGE_WRITE) return [own];
    const half = Math.floor((old + size) / 2);
    return [own, { change, state: new Map(state).set(path, cutTo(entry, half)), moment: writing(half) }];
  });
  return backwards.reverse();
}

/** Temporary files have random names, so all that no save leaves behind and no other save uses are of one sort. */
export function sorter(saves: Save[]): (moment: Moment) => string {
  const uses = new Map<string, number>();
  for (const { changes } of saves) {
    const { state } = changes.at(-1) as Step;
    for (const pattern of new Set(changes.flatMap(({ paths }) => paths.map(patternOf))))
      uses.set(pattern, (uses.get(pattern) ?? 0) + 1);
    for (const path of state.keys()) uses.set(patternOf(path), Infinity);
  }
  return (moment) => {
    const pattern = "path" in moment ? patternOf(moment.path) : "";
    const what =
      moment.is === "while writing" ? (moment.bytes === 0 ? "opened" : "part") : "did" in moment && moment.did;
    return `${what} ${(uses.get(pattern) ?? 0) > 1 ? pattern : "temporary"}`;
  };
}
