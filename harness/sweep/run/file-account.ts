import { readlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { digestOfFile } from "../../base/digest.ts";
import type { RunEnd } from "../../hosts/runner.ts";
import { MOST_SAVES_READ } from "../../hosts/save-reader.ts";
import { filesIn, type Listing, listFolder, stampOf } from "../media/listing.ts";
import type { Slot } from "../media/medium.ts";
import { isObject } from "../media/state.ts";
import { homeOf } from "../options.ts";
import { type FoundArtifact, findArtifacts } from "./artifacts.ts";
import type { LiveHistory } from "./live-history.ts";
import { MetricFiles } from "./metric-files.ts";
import type { Rig } from "./rig.ts";

/** Notes a run's files as it begins, and tells its history what it did to them: its metric rows, reads, saves and artifacts. */
export class FileAccount {
  readonly #metricFiles: MetricFiles;
  readonly #stampsRead = new Map<string, string | undefined>();
  readonly #startedAt = Date.now();

  private constructor(
    private readonly rig: Rig,
    private readonly slot: Slot,
    private readonly log: LiveHistory,
    private readonly before: Listing,
    private readonly artifactsBefore: Map<string, FoundArtifact>,
  ) {
    this.#metricFiles = new MetricFiles(log);
    for (const [path, { file }] of filesIn(before)) this.#metricFiles.noteExisting(path, file, true);
  }

  static async open(rig: Rig, slot: Slot, log: LiveHistory): Promise<FileAccount> {
    const before = slot.list();
    return new FileAccount(rig, slot, log, before, await findArtifacts(rig.options, before, new Map()));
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
    const { rig, slot, log } = this;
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

    for (const [path, { listed, inState }] of await findArtifacts(rig.options, state, others)) {
      const written = stampOf(listed) !== stampOf(this.artifactsBefore.get(path)?.listed);
      const at = written ? Math.max(Number(listed.stats.ctimeMs), this.#startedAt) : undefined;
      log.record({ type: "artifact", attempt: 1, path, inState, written, digest: await digestOfFile(listed.file) }, at);
    }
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
    const summaries = await this.rig.starters.saves.read(saves.map(({ file }) => file));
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
    const { options, medium } = this.rig;
    const isWhole = homeOf(options) === "working folder";
    for (const [name, listed] of filesIn(state)) {
      const earlier = this.before.get(name);
      if (stampOf(earlier) === stampOf(listed)) continue;
      if (isWhole && !earlier) this.#metricFiles.noteExisting(name, resolve(options.cwd, name), false);
      const isNew = typeof earlier === "object" && earlier.stats.ino !== listed.stats.ino;
      yield { name, listed, seenAt: resolve(medium.location, name), isNew };
    }
    for (const [path, listed] of filesIn(others)) {
      this.#metricFiles.noteExisting(`./${path}`, join(options.cwd, path), false);
      yield { name: `./${path}`, listed, seenAt: join(medium.workingFolder, path), isNew: false };
    }
  }
}
