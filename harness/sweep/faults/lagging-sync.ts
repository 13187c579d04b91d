import { patternOf } from "../../base/names.ts";
import { changedPaths, isObject, partOf, type State } from "../media/state.ts";
import { type CrashPoint, identified, type Moment } from "../plan/crash-point.ts";
import type { Fault } from "./fault.ts";

/** S3 has no folders. */
const filesOf = (state: State): State => new Map([...state].filter(([, entry]) => entry.type !== "folder"));

/** What a file-by-file sync could have left of each save: one file ahead, one behind, or only the deletions. */
export const laggingSync: Fault = { plan: ({ known }) => [...known, ...laggingPointsOf(known)] };

function laggingPointsOf(points: readonly CrashPoint[]): CrashPoint[] {
  const settled = [...points.entries()].filter(([, { circumstance }]) => circumstance === "any kill");
  return settled.slice(1).flatMap(([index, point], turn) => {
    const [previous, from] = settled[turn] as [number, CrashPoint];
    const before = filesOf(from.state);
    const after = filesOf(point.state);
    const changed = changedPaths(before, after).filter((path) => !isObject(path));
    const mixed = (arrived: string[], moment: Moment & { is: "synced" }): CrashPoint => {
      const hasArrived = (path: string) => arrived.includes(path);
      const state: State = new Map([...partOf(before, (path) => !hasArrived(path)), ...partOf(after, hasArrived)]);
      const betweenLines =
        turn === 0 || from.kill.betweenLines === point.kill.betweenLines ? point.kill.betweenLines : undefined;
      return identified({
        circumstance: "a lagging sync",
        moment,
        state,
        kill: { ...point.kill, previous, save: undefined, betweenLines },
        sort: `${moment.which} ${patternOf(moment.paths[0] ?? "")} synced`,
        save: point.save,
        between: [previous, index],
      });
    };
    const uploads = changed.filter((path) => after.has(path));
    const deletes = changed.filter((path) => !after.has(path));
    const allBut = (path: string) => changed.filter((other) => other !== path);
    return [
      ...uploads.map((path) => mixed([path], { is: "synced", which: "only", paths: [path] })),
      ...uploads.map((path) => mixed(allBut(path), { is: "synced", which: "all but", paths: [path] })),
      ...(deletes.length > 0 ? [mixed(deletes, { is: "synced", which: "deletions", paths: deletes })] : []),
    ];
  });
}
