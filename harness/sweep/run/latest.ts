import { basename, dirname, join, resolve } from "node:path";
import picomatch from "picomatch";
import { patternOf } from "../../base/names.ts";
import { URI_PLACEHOLDER } from "../../model/placeholders.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import { CHECKPOINT_URI } from "../media/objects.ts";
import { isElsewhere, isObject, partOf, type State } from "../media/state.ts";
import { homeOf, mentions } from "../options.ts";

// This stands in for a launch script, which goes by names too. Nothing is judged by them.
const LOG = /\.(log|out|err)$|tfevents|(^|\/)(wandb|logs?)(\/|$)/;
const UNFINISHED = /(^|[._/-])(tmp|temp|partial|part|incomplete)([._/-]|$)/i;
const byNumbers = new Intl.Collator("en", { numeric: true }).compare;

/** Whether a state has anything but folders, logs and files that say they are unfinished. */
export const holdsAFile = (state: State): boolean =>
  [...state].some(([path, { type }]) => type !== "folder" && !LOG.test(basename(path)) && !UNFINISHED.test(path));

/** The path or URI that `{latest_checkpoint}` or `{latest:GLOB}` stands for. */
export function latestIn(state: State, options: SweepOptions, folder: string, glob?: string): string | undefined {
  if (glob && isObject(glob)) return latestCheckpoint(withPrefixes(state), glob);
  if (mentions(options, URI_PLACEHOLDER)) {
    const key = latestCheckpoint(inside(withPrefixes(state), CHECKPOINT_URI), glob);
    return key && `${CHECKPOINT_URI}/${key}`;
  }
  const local = partOf(state, (path) => !isObject(path));
  if (homeOf(options) === "working folder" && !glob) {
    const [shallowest] = [...local.keys()].filter(isElsewhere).sort((a, b) => depthOf(a) - depthOf(b));
    const top = shallowest && dirname(shallowest);
    const path = latestBelow(top ? inside(local, top) : local);
    return path && join(top ?? folder, path);
  }
  const path = latestCheckpoint(local, glob) ?? (glob && latestCheckpoint(local, resolve(folder, glob)));
  return path && (isElsewhere(path) ? path : join(folder, path));
}

const depthOf = (path: string) => path.split("/").length;

/** In a working folder, checkpoints lie in a folder such as `out`, which is not one itself. */
function latestBelow(state: State): string | undefined {
  const path = latestCheckpoint(state);
  if (!path || state.get(path)?.type !== "folder" || /\d/.test(path)) return path;
  const inner = latestBelow(inside(state, path));
  return inner && `${path}/${inner}`;
}

function inside(state: State, folder: string): State {
  const own = [...state].filter(([path]) => path.startsWith(`${folder}/`));
  return new Map(own.map(([path, entry]) => [path.slice(folder.length + 1), entry]));
}

/** S3 has no folders, but a checkpoint there is often a prefix. */
function withPrefixes(state: State): State {
  const all = new Map(state);
  for (const [uri, { mtime }] of state)
    for (let end = uri.lastIndexOf("/"); isObject(uri) && end > "s3://".length; end = uri.lastIndexOf("/", end - 1))
      all.set(uri.slice(0, end), { type: "folder", mtime: Math.max(mtime, all.get(uri.slice(0, end))?.mtime ?? 0) });
  return all;
}

/** Among the entries that match, the highest number, or else the newest. Without a glob, logs are passed over. */
function latestCheckpoint(state: State, glob?: string): string | undefined {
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
