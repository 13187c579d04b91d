// What the probe and the checkpoint readers saw of a run.
import { groupBy } from "../base/group-by.ts";
import type { EventOf, HistoryEvent } from "./events.ts";

export type Update = EventOf<"update">;
export type Fingerprint = Update["values"][number];

export interface Inside {
  /** Each rank's updates, in order. Empty if the probe did not follow the run to its end. */
  updates: Map<number, Update[]>;
  /** The checkpoint files that the run wrote and left. */
  saves: Map<string, Fingerprint[]>;
  /** Every file of the checkpoint that it ended with. */
  kept?: string[];
  probeFailure?: string;
  unreadable: { path: string; reason: string }[];
}

export function insideOf(events: HistoryEvent[]): Inside {
  const saves = events.filter((event) => event.type === "save-read");
  const probeFailure = events.find(
    (event): event is EventOf<"probe"> => event.type === "probe" && !!event.failure,
  )?.failure;
  const updates = probeFailure ? [] : events.filter((event) => event.type === "update");
  return {
    updates: groupBy(updates, ({ rank }) => rank),
    saves: new Map(saves.map(({ path, values }) => [path, values])),
    kept: events.find((event) => event.type === "files-kept")?.paths,
    probeFailure,
    unreadable: saves.flatMap(({ path, failure }) => (failure ? { path, reason: failure } : [])),
  };
}
