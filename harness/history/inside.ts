// What the probe and the checkpoint readers saw of a run.
import { groupBy } from "../base/group-by.ts";
import type { EventOf, HistoryEvent } from "./events.ts";

export type Update = EventOf<"update">;
export type Fingerprint = Update["values"][number];

export interface Save {
  path: string;
  values: Fingerprint[];
}

export interface Inside {
  /** Each rank's updates, in order. Empty if the probe did not follow the run to its end. */
  updates: Map<number, Update[]>;
  /** The checkpoint files that the run wrote and left. */
  saves: Map<string, Fingerprint[]>;
  /** Those that it wrote, and then overwrote or deleted. */
  superseded: Save[];
  /** Every file and link of the checkpoint that it ended with. */
  kept?: Pick<EventOf<"files-kept">, "paths" | "links">;
  probeFailure?: string;
  unreadable: { path: string; reason: string }[];
}

export function insideOf(events: HistoryEvent[]): Inside {
  const read = events.filter((event) => event.type === "save-read");
  const saves = read.filter(({ superseded }) => !superseded);
  const probeFailure = events.find(
    (event): event is EventOf<"probe"> => event.type === "probe" && !!event.failure,
  )?.failure;
  const updates = probeFailure ? [] : events.filter((event) => event.type === "update");
  // Hosts that train apart from each other all have a rank 0.
  const ofOneHost = (own: Update[]) => {
    const [first] = own.map(({ host }) => host).sort();
    return own.filter(({ host }) => host === first);
  };
  return {
    updates: new Map([...groupBy(updates, ({ rank }) => rank)].map(([rank, own]) => [rank, ofOneHost(own)])),
    saves: new Map(saves.map(({ path, values }) => [path, values])),
    superseded: read.filter(({ superseded, values }) => superseded && values.length > 0),
    kept: events.find((event) => event.type === "files-kept"),
    probeFailure,
    unreadable: saves.flatMap(({ path, failure }) => (failure ? { path, reason: failure } : [])),
  };
}
