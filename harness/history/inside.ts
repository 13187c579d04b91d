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
  /** Each worker's updates in order, under its rank. Empty if the probe did not follow the run to its end. */
  updates: Map<number, Update[]>;
  /** Each worker's state whenever the program asked for it, to save it. */
  savings: Map<number, EventOf<"saving">[]>;
  /** The checkpoint files that the run wrote and left. */
  saves: Map<string, Fingerprint[]>;
  /** Those that it wrote, and then overwrote or deleted. */
  superseded: Save[];
  /** Every file and link of the checkpoint that it ended with. */
  kept?: Pick<EventOf<"files-kept">, "paths" | "links">;
  /** The files that rows of metrics were read from. */
  metricFiles: Set<string>;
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
  const savings = probeFailure ? [] : events.filter((event) => event.type === "saving");
  // Hosts that train apart from each other all have a rank 0, so their workers are numbered host after host.
  const hosts = [...new Set(updates.map(({ host }) => host))].sort();
  const ranks = new Set(updates.map(({ rank }) => rank)).size;
  const trainApart = new Set(updates.map(({ host, rank }) => `${host} ${rank}`)).size > ranks;
  const workerOf = ({ host, rank }: Pick<Update, "host" | "rank">) =>
    trainApart ? hosts.indexOf(host) * ranks + rank : rank;
  return {
    updates: groupBy(updates, workerOf),
    savings: groupBy(savings, workerOf),
    metricFiles: new Set(events.flatMap((event) => (event.type === "metric-row" ? event.file : []))),
    saves: new Map(saves.map(({ path, values }) => [path, values])),
    superseded: read.filter(({ superseded, values }) => superseded && values.length > 0),
    kept: events.find((event) => event.type === "files-kept"),
    probeFailure,
    unreadable: saves.flatMap(({ path, failure }) => (failure ? { path, reason: failure } : [])),
  };
}
