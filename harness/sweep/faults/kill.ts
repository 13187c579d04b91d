import { EMPTY_STATE } from "../media/state.ts";
import { type CrashPoint, identified } from "../plan/crash-point.ts";
import type { Fault } from "./fault.ts";

/** A kill between saves. Every other fault is judged beside these, so it is always tried, and planned first. */
export const kill: Fault = {
  plan({ moments }) {
    const kill = { reached: -1, at: 0, mayBeOver: false };
    const start = { moment: { is: "the start" }, state: EMPTY_STATE, kill, sort: "start" } as const;
    const ends = moments.flatMap((inSave) => inSave.slice(-1));
    return [start, ...ends.map((end, previous) => ({ ...end, kill: { ...end.kill, previous } }))].map((point) =>
      identified({ ...point, circumstance: "any kill" }),
    );
  },
};

/** A kill at each moment inside a save. The points go between the finished saves, in order of time. */
export const killInSave: Fault = {
  plan({ known, moments }) {
    const points = known.slice(0, 1);
    const add = (point: CrashPoint) => points.push({ ...point, kill: { ...point.kill, previous: points.length - 1 } });
    for (const [save, inSave] of moments.entries()) {
      const between = [points.length - 1, points.length - 1 + inSave.length] as const;
      for (const moment of inSave.slice(0, -1))
        add(identified({ ...moment, circumstance: "a kill during a save", between }));
      add(known[save + 1] as CrashPoint);
    }
    return points;
  },
};
