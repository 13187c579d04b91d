import type { EventBody } from "../events.ts";
import { isSeries, type MetricFile, positionsIn } from "./metric-files.ts";
import { countersOf, positionOfRow } from "./metric-rows.ts";
import { counterName } from "./reading.ts";

/** The metric files of a checkpoint, by path. */
export type MetricFolder = ReadonlyMap<string, MetricFile>;

/** For each restored metric file, the rows that the attempt left in no like file. */
export function rowsGone(restored: MetricFolder, left: MetricFolder, attempt: number): EventBody[] {
  const kept = [...left].map(([path, file]) => {
    const positions = positionsIn(file);
    const before = positionsIn(restored.get(path));
    const gained = new Set([...positions].filter((position) => !before.has(position)));
    return { path, names: namesIn(file), positions, gained, isKnown: !file.pastLimit };
  });
  return [...restored].flatMap(([path, file]): EventBody[] => {
    if (file.pastLimit || !isSeries(file)) return [];
    const names = [...namesIn(file)];
    const like = kept.filter((other) => other.path === path || names.some((name) => other.names.has(name)));
    if (like.some(({ isKnown }) => !isKnown)) return [];
    // Another rank's file, or that of the validation set, has the same counters in rows of its own.
    const holders = like.map((other) => (other.path === path ? other.positions : other.gained));
    const rows = file.rows.filter((row) => countersOf(row).length > 0);
    const gone = rows.filter((row) => !holders.some((each) => each.has(positionOfRow(row, file.format) as string)));
    const [first] = gone;
    if (!first) return [];
    const counters = Object.fromEntries(countersOf(first));
    const index = rows.indexOf(first);
    return [{ type: "rows-gone", attempt, file: path, had: rows.length, count: gone.length, index, counters }];
  });
}

const namesIn = ({ rows }: MetricFile) =>
  new Set([...new Set(rows.flatMap(({ values }) => Object.keys(values)))].filter((name) => !counterName(name)));
