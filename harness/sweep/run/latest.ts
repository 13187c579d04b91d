import { basename } from "node:path";
import picomatch from "picomatch";
import { patternOf, type State } from "../media/state.ts";

// This stands in for a launch script, which goes by names too. Nothing is judged by them.
const LOG = /\.(log|out|err)$|tfevents|(^|\/)(wandb|logs?)(\/|$)/;
const UNFINISHED = /(^|[._/-])(tmp|temp|partial|part|incomplete)([._/-]|$)/i;
const byNumbers = new Intl.Collator("en", { numeric: true }).compare;

/** Among the entries that match, the highest number, or else the newest. Without a glob, logs are passed over. */
export function latestCheckpoint(state: State, glob?: string): string | undefined {
  const matches = picomatch(glob ?? "*");
  const candidates = [...state].filter(([path]) => matches(path) && !UNFINISHED.test(path));
  const notLogs = candidates.filter(([path]) => !LOG.test(path));
  const entries = notLogs.length > 0 || !glob ? notLogs : candidates.filter(([path]) => !LOG.test(basename(path)));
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
