import { EMPTY_STATE } from "../media/state.ts";
import { identified } from "../plan/crash-point.ts";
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
