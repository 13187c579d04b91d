import type { Footprint } from "../../history/events.ts";
import type { RunEnd } from "../../hosts/runner.ts";

/** What a run touched of its checkpoint, in all or between two moments. Nothing, if that was not traced. */
export function footprintOf({ touches }: Pick<RunEnd, "touches">, from = 0, to = Infinity): Footprint | undefined {
  if (!touches) return undefined;
  const ways: Required<Footprint> = { opened: [], looked: [], replaced: [], moved: [], cleared: [], removed: [] };
  for (const [way, path, firstAt, lastAt] of touches) if (firstAt <= to && lastAt >= from) ways[way].push(path);
  return ways;
}
