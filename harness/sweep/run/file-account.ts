import { readlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { digestOfFile } from "../../base/digest.ts";
import { messageOf } from "../../base/errors.ts";
import type { RunEnd } from "../../hosts/runner.ts";
import { MOST_SAVES_READ } from "../../hosts/save-reader.ts";
import { filesIn, type Listing, listFolder, stampOf } from "../media/listing.ts";
import type { Slot } from "../media/media.ts";
import { digestOf, isObject } from "../media/state.ts";
import { homeOf } from "../options.ts";
import { findArtifacts } from "./artifacts.ts";
import { footprintOf } from "./footprint.ts";
import type { LiveHistory } from "./live-history.ts";
import { MetricFiles } from "./metric-files.ts";
import type { Rig } from "./rig.ts";

/** Notes a run's files as it begins, and tells its history what it did to them: its metric rows, reads, saves and artifacts. */
export async function openFileAccount(rig: Rig, slot: Slot, log: LiveHistory) {
  const { options, places, saveReader, isReadByKey, store } = rig;
  const before = slot.list();
  const artifactsBefore = await findArtifacts(options, before, new Map());
  const startedAt = Date.now();
  const stampsRead = new Map<string, string | undefined>();
  const metricFiles = new MetricFiles(log);
  for (const [path, { file }] of filesIn(before)) metricFiles.noteExisting(path, file, true);

  /** While the run goes on: records the new rows of each file that has changed. */
  function readMetricFiles(state?: Listing): void {
    try {
      for (const { name, listed } of written(state ?? slot.list(), slot.listOthers())) {
        if (stampsRead.get(name) !== stampOf(listed)) metricFiles.catchUp(name, listed.file);
        stampsRead.set(name, stampOf(listed));
      }
    } catch {
      // A file went while it was being listed. Its rows are read the next time.
    }
  }

  function recordUse(end: RunEnd): void {
    const [read, { writes, sought }] = [slot.filesRead(end), end];
    if (read) log.record({ type: "files-used", attempt: 1, read, writes, sought, footprint: footprintOf(end) });
  }

  /** The tracer has copied the saves that the run replaced into `supersededFolder`. */
  async function close(end: RunEnd, supersededFolder: string): Promise<void> {
    const [state, others] = [slot.list(), slot.listOthers()];
    const read = slot.filesRead(end);
    const truncated = new Set(end.truncated);
    for (const { name, listed, seenAt, isNew } of written(state, others)) {
      const rewrote = isNew || isObject(name) || (end.truncated && truncated.has(seenAt));
      const hasChanged = stampsRead.get(name) !== stampOf(listed);
      metricFiles.finish(name, listed.file, { rewrote, read, isFinished: end.code === 0 }, hasChanged);
    }
    metricFiles.recordRowsGone(filesIn(state).keys());
    recordUse(end);

    const found = await findArtifacts(options, state, others);
    for (const [path, listed] of slot.listShipped())
      if (listed !== "deleted" && !listed.stats.isDirectory())
        found.set(path, { listed, inState: false, isShipped: true });
    const files = [...found.values()].flatMap(({ listed }) => (listed.stats.isFile() ? listed.file : []));
    const summaries = await saveReader.read(files.slice(0, MOST_SAVES_READ));
    for (const [path, { listed, ...kind }] of found) {
      const { file, stats } = listed;
      // A link is shipped as a link, and may lead anywhere.
      const digest =
        kind.isShipped && stats.isSymbolicLink() ? digestOf(readlinkSync(file)) : await digestAt(path, file);
      const written = stampOf(listed) !== stampOf(artifactsBefore.get(path)?.listed);
      const at = written ? Math.max(Number(stats.ctimeMs), startedAt) : undefined;
      const summary = summaries[files.indexOf(file)];
      const values = summary?.failure ? undefined : summary?.values;
      if (digest) log.record({ type: "artifact", attempt: 1, path, ...kind, written, digest, values }, at);
    }
    if (end.code === 0) await readSaves(state, supersededFolder, end);
  }

  async function readSaves(state: Listing, supersededFolder: string, { uncopied = [] }: RunEnd): Promise<void> {
    const earlier = [...filesIn(listFolder(supersededFolder))].map(([copy, { file }]) => {
      // The folder of a generation says whether the paths in it are whole ones.
      return { path: copy.replace(/^\d+(-whole|\/)/, ""), file, superseded: true };
    });
    // A log that is past the limits has been told of as unread.
    const own = [...written(state, new Map())].filter(({ name }) => !metricFiles.isLogPastLimit(name));
    const left = own.map(({ name, listed }) => ({ path: name, file: listed.file }));
    for (const [index, { path }] of left.entries())
      isReadByKey.set(path, isReadByKey.get(path) ?? index >= left.length - MOST_SAVES_READ);
    const saves = [...earlier, ...left.filter(({ path }) => isReadByKey.get(path))];
    const recorded = new Map(own.map(({ listed }) => [listed.file, store.contentNameOf(listed)]));
    const summaries = await saveReader.read(
      saves.map(({ file }) => file),
      recorded,
    );
    for (const [index, { file: _file, ...save }] of saves.entries())
      log.record({ type: "save-read", attempt: 1, ...save, values: [], ...summaries[index] });
    // Such a save could be paired with the reference's only by its keys, so its bytes are not worth reading.
    for (const [path, size] of uncopied) recordDigest(path, `${size} bytes`, true);
    for (const { path, file } of left) if (!isReadByKey.get(path)) recordDigest(path, await digestAt(path, file));

    const links = [...state].flatMap(([path, listed]) =>
      listed !== "deleted" && listed.stats.isSymbolicLink() ? { path, target: readlinkSync(listed.file) } : [],
    );
    log.record({ type: "files-kept", attempt: 1, paths: [...filesIn(state).keys()], links });
  }

  function recordDigest(path: string, digest: string | undefined, superseded?: true): void {
    const values = digest && [{ name: "", kind: "bytes" as const, digest, size: 0, sketch: [] }];
    if (values) log.record({ type: "save-read", attempt: 1, path, values, superseded });
  }

  const digestAt = (path: string, file: string) => digestOfFile(file).catch((error) => unread(path, error));
  const unread = (path: string, error: unknown) =>
    void log.record({ type: "file-unread", attempt: 1, path, because: "no access", detail: messageOf(error) });

  /** Files outside the state are named from `./`. One that the user has too may begin with the user's rows. */
  function* written(state: Listing, others: Listing) {
    const isWhole = homeOf(options) === "working folder";
    for (const [name, listed] of filesIn(state)) {
      const earlier = before.get(name);
      if (stampOf(earlier) === stampOf(listed)) continue;
      if (isWhole && !earlier) metricFiles.noteExisting(name, resolve(options.cwd, name), false);
      const isNew = typeof earlier === "object" && earlier.stats.ino !== listed.stats.ino;
      yield { name, listed, seenAt: resolve(places.location, name), isNew };
    }
    for (const [path, listed] of filesIn(others)) {
      metricFiles.noteExisting(`./${path}`, join(options.cwd, path), false);
      yield { name: `./${path}`, listed, seenAt: join(places.workingFolder, path), isNew: false };
    }
  }

  return { readMetricFiles, recordUse, close };
}
