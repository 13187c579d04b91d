import { type CrashPoint, identified } from "../plan/crash-point.ts";
import type { Fault } from "./fault.ts";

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
