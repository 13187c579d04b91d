import { readlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { digestOfFile } from "../../base/digest.ts";
import { messageOf } from "../../base/errors.ts";
import type { RunEnd } from "../../hosts/runner.ts";
import { MOST_SAVES_READ, type SaveReader } from "../../hosts/save-reader.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import { filesIn, type Listing, listFolder, stampOf } from "../media/listing.ts";
import type { Places, Slot } from "../media/media.ts";
import { digestOf, isObject } from "../media/state.ts";
import { homeOf } from "../options.ts";
import { type FoundArtifact, findArtifacts } from "./artifacts.ts";
import type { LiveHistory } from "./live-history.ts";
import { MetricFiles } from "./metric-files.ts";

type Sweep = { options: SweepOptions; places: Places; reader: Pick<SaveReader, "read"> };

/** Notes a run's files as it begins, and tells its history what it did to them: its metric rows, reads, saves and artifacts. */
export class FileAccount {
  readonly #metricFiles: MetricFiles;
  readonly #stampsRead = new Map<string, string | undefined>();
  readonly #startedAt = Date.now();

  private constructor(
    private readonly sweep: Sweep,
    private readonly slot: Slot,
    private readonly log: LiveHistory,
    private readonly before: Listing,
    private readonly artifactsBefore: Map<string, FoundArtifact>,
  ) {
    this.#metricFiles = new MetricFiles(log);
    for (const [path, { file }] of filesIn(before)) this.#metricFiles.noteExisting(path, file, true);
  }

  static async open(sweep: Sweep, slot: Slot, log: LiveHistory): Promise<FileAccount> {
    const before = slot.list();
    return new FileAccount(sweep, slot, log, before, await findArtifacts(sweep.options, before, new Map()));
  }

  /** While the run goes on: records the new rows of each file that has changed. */
  readMetricFiles = (): void => {
    try {
      for (const { name, listed } of this.#written(this.slot.list(), this.slot.listOthers())) {
        if (this.#stampsRead.get(name) !== stampOf(listed)) this.#metricFiles.catchUp(name, listed.file);
        this.#stampsRead.set(name, stampOf(listed));
      }
    } catch {
      // A file went while it was being listed. Its rows are read the next time.
    }
  };

  async close(end: RunEnd): Promise<void> {
    const { slot, log } = this;
    const state = slot.list();
    const others = slot.listOthers();
    const read = slot.filesRead(end);
    for (const { name, listed, seenAt, isNew } of this.#written(state, others)) {
      const rewrote = isNew || isObject(name) || end.truncated?.includes(seenAt);
      const hasChanged = this.#stampsRead.get(name) !== stampOf(listed);
      this.#metricFiles.finish(name, listed.file, { rewrote, read, isFinished: end.code === 0 }, hasChanged);
    }
    this.#metricFiles.recordRowsGone(filesIn(state).keys());
    const { writes, sought, footprint } = end;
    if (read) log.record({ type: "files-used", attempt: 1, read, writes, sought, footprint });
    await this.#recordArtifacts(state, others);
  }

  async unmatchedGlobs(): Promise<string[]> {
    const { options } = this.sweep;
    const [state, others] = [this.slot.list(), new Map([...this.slot.listOthers(), ...this.slot.listShipped()])];
    const found = options.artifacts.map((glob) => findArtifacts({ ...options, artifacts: [glob] }, state, others));
    return (await Promise.all(found)).flatMap(({ size }, index) => (size > 0 ? [] : (options.artifacts[index] ?? [])));
  }

  async #recordArtifacts(state: Listing, others: Listing): Promise<void> {
    const found = await findArtifacts(this.sweep.options, state, others);
    for (const [path, listed] of this.slot.listShipped())
      if (listed !== "deleted" && !listed.stats.isDirectory())
        found.set(path, { listed, inState: false, isShipped: true });
    // A link is shipped as a link, and may lead anywhere.
    const files = [...found.values()].flatMap(({ listed }) => (listed.stats.isFile() ? listed.file : []));
    const summaries = await this.sweep.reader.read(files.slice(0, MOST_SAVES_READ));
    for (const [path, { listed, ...kind }] of found) {
      const { file, stats } = listed;
      const isLink = kind.isShipped && stats.isSymbolicLink();
      const digest = isLink ? digestOf(readlinkSync(file)) : await this.#digestOf(path, file);
      const written = stampOf(listed) !== stampOf(this.artifactsBefore.get(path)?.listed);
      const at = written ? Math.max(Number(stats.ctimeMs), this.#startedAt) : undefined;
      const summary = summaries[files.indexOf(file)];
      const values = summary?.failure ? undefined : summary?.values;
      if (digest) this.log.record({ type: "artifact", attempt: 1, path, ...kind, written, digest, values }, at);
    }
  }

  #digestOf(path: string, file: string): Promise<string | undefined> {
    return digestOfFile(file).catch((error) => {
      this.log.record({ type: "file-unread", attempt: 1, path, because: "no access", detail: messageOf(error) });
      return undefined;
    });
  }

  /** Once the run has ended well. The tracer has copied the saves that it replaced into `supersededFolder`. */
  async readSaves(supersededFolder: string): Promise<void> {
    const state = this.slot.list();
    const earlier = [...filesIn(listFolder(supersededFolder))].map(([copy, { file }]) => {
      // The folder of a generation says whether the paths in it are whole ones.
      return { path: copy.replace(/^\d+(-whole|\/)/, ""), file, superseded: true };
    });
    const left = [...this.#written(state, new Map())].slice(-MOST_SAVES_READ);
    const saves = [...earlier, ...left.map(({ name, listed }) => ({ path: name, file: listed.file }))];
    const summaries = await this.sweep.reader.read(saves.map(({ file }) => file));
    for (const [index, { file: _file, ...save }] of saves.entries())
      this.log.record({ type: "save-read", attempt: 1, ...save, values: [], ...summaries[index] });

    const paths = [...filesIn(state).keys()];
    const links = [...state].flatMap(([path, listed]) =>
      listed !== "deleted" && listed.stats.isSymbolicLink() ? { path, target: readlinkSync(listed.file) } : [],
    );
    if (paths.length + links.length <= MOST_SAVES_READ)
      this.log.record({ type: "files-kept", attempt: 1, paths, links });
  }

  /** Files outside the state are named from `./`. One that the user has too may begin with the user's rows. */
  *#written(state: Listing, others: Listing) {
    const { options, places } = this.sweep;
    const isWhole = homeOf(options) === "working folder";
    for (const [name, listed] of filesIn(state)) {
      const earlier = this.before.get(name);
      if (stampOf(earlier) === stampOf(listed)) continue;
      if (isWhole && !earlier) this.#metricFiles.noteExisting(name, resolve(options.cwd, name), false);
      const isNew = typeof earlier === "object" && earlier.stats.ino !== listed.stats.ino;
      yield { name, listed, seenAt: resolve(places.location, name), isNew };
    }
    for (const [path, listed] of filesIn(others)) {
      this.#metricFiles.noteExisting(`./${path}`, join(options.cwd, path), false);
      yield { name: `./${path}`, listed, seenAt: join(places.workingFolder, path), isNew: false };
    }
  }
}
