import { basename } from "node:path";
import picomatch from "picomatch";
import type { Snapshot } from "./snapshots.ts";

export const isLog = (path: string): boolean => /\.(log|out|err)$|tfevents|(^|\/)(wandb|logs?)(\/|$)/.test(path);

/** A name with its digits aside: what two saves' files have in common. */
export const patternOf = (path: string): string => path.replace(/\d+/g, "#");

const UNFINISHED = /(^|[._/-])(tmp|temp|partial|part|incomplete)([._/-]|$)/i;
const byNumbers = new Intl.Collator("en", { numeric: true }).compare;

/** What a launch script would pick: among the entries that match, the highest number, or else the newest. */
export function latestCheckpoint(snapshot: Snapshot, glob = "*"): string | undefined {
  const matches = picomatch(glob);
  const entries = [...snapshot].filter(([path]) => matches(path) && !isLog(path) && !UNFINISHED.test(path));
  const newest = (some: typeof entries) =>
    some.toSorted(([a, x], [b, y]) => x.mtime - y.mtime || byNumbers(a, b)).at(-1)?.[0];
  const numbered = entries.filter(([path]) => /\d/.test(basename(path)));
  const family = patternOf(newest(numbered) ?? "");
  const highest = numbered
    .map(([path]) => path)
    .filter((path) => patternOf(path) === family)
    .sort((a, b) => byNumbers(basename(a), basename(b)))
    .at(-1);
  return highest ?? newest(entries);
}
