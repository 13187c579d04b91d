import { randomUUID } from "node:crypto";
import { FencedError, hasCode, InputError, requireVersion, StorageError } from "../base/errors.ts";
import { decodeJson, encodeJson } from "../base/json.ts";
import { eachFile } from "../storage/folders.ts";
import { listAll, type Storage, topLevelNames } from "../storage/storage.ts";
import { type Retention, surplus } from "./retention.ts";

const LOG_FOLDER = "spotcheck-run";
const VERSION = 1;
/** The folders that attempts write, which end in the number of their claim. */
const ATTEMPT_FOLDER = /^(?:checkpoint_\d+|mail)-(\d+)$/;

export type ReportedMetrics = Record<string, unknown>;

export interface Report {
  iteration: number;
  metrics: ReportedMetrics;
}

export interface CommittedCheckpoint extends Report {
  folder: string;
  /** Each file's size, so that a checkpoint that was damaged later is noticed. */
  files: Record<string, number>;
}

type Entry<Spec> =
  | { type: "claim"; spec?: Spec }
  | ({ type: "report"; checkpoint?: Pick<CommittedCheckpoint, "folder" | "files">; dropped: number[] } & Report);

const entryKey = (sequence: number) => `${LOG_FOLDER}/${String(sequence).padStart(10, "0")}.json`;

/**
 * A run is a numbered series of entries, each written with "create if absent". That one write is the commit: files
 * that no entry names do not count. It is also the fence: a newer trainer takes the next number, and the older one
 * finds it taken. Entries are never deleted, since a freed number would let the older trainer write again.
 */
export class RunLog<Spec> {
  spec?: Spec;
  /** The reports on the line of descent of the latest one. Those that a restore went back behind are left out. */
  readonly reports: Report[] = [];
  /** Oldest first. */
  kept: CommittedCheckpoint[] = [];
  readonly #writer = randomUUID();
  #next = 0;
  #claim?: number;

  constructor(readonly storage: Storage) {}

  static async existsAt(storage: Storage): Promise<boolean> {
    try {
      return (await storage.read(entryKey(0))) !== undefined;
    } catch (error) {
      if (hasCode((error as Error).cause, "NoSuchBucket")) return false;
      throw error;
    }
  }

  async load(): Promise<void> {
    const stored = (await listAll(this.storage, `${LOG_FOLDER}/`)).filter(({ key }) => /\/\d{10}\.json$/.test(key));
    const sequences = Array.from({ length: stored.length - this.#next }, (_, index) => this.#next + index);
    for (const entry of await eachFile(sequences, (sequence) => this.#read(sequence))) this.#apply(entry);
  }

  /** Starts a new run. Says whether the place was free. */
  async create(spec: Spec): Promise<boolean> {
    return this.#tryAppend({ type: "claim", spec });
  }

  /**
   * Makes this the only trainer that can commit, and removes what earlier attempts left unfinished. The first claim
   * takes the run over. A later one fails if another trainer has done so since.
   */
  async claim(spec?: Spec): Promise<void> {
    if (this.#claim === undefined) {
      while (!(await this.#tryAppend({ type: "claim", spec }))) await this.load();
    } else {
      await this.#append(() => ({ type: "claim", spec }));
    }
    const claim = this.#next - 1;
    this.#claim = claim;
    const committed = new Set(this.kept.map(({ folder }) => folder));
    // A folder with a later claim's number belongs to a trainer that has taken over meanwhile.
    const isLitter = (name: string) => Number(ATTEMPT_FOLDER.exec(name)?.[1]) < claim && !committed.has(name);
    const names = await Promise.all([this.folders(), topLevelNames(this.storage, "mail-")]);
    for (const name of names.flat().filter(isLitter)) await this.discard(name);
  }

  /** Part of every checkpoint folder's name, so that two attempts never write to the same one. */
  get folderSuffix(): string {
    return `-${this.#claim}`;
  }

  folderFor(iteration: number): string {
    return `checkpoint_${String(iteration).padStart(6, "0")}${this.folderSuffix}`;
  }

  /** Commits a report, with the files that were uploaded for it if `withCheckpoint`. Returns what retention let go. */
  async commit(report: Report, withCheckpoint: boolean, retention: Retention): Promise<CommittedCheckpoint[]> {
    const folder = this.folderFor(report.iteration);
    const uploaded = withCheckpoint ? await listAll(this.storage.at(folder)) : [];
    const checkpoint = withCheckpoint
      ? { folder, files: Object.fromEntries(uploaded.map(({ key, size }) => [key, size])) }
      : undefined;
    let dropped: CommittedCheckpoint[] = [];
    await this.#append(() => {
      const iterations = checkpoint ? surplus([...this.kept, report], retention) : [];
      dropped = this.kept.filter(({ iteration }) => iterations.includes(iteration));
      return { type: "report", ...report, checkpoint, dropped: iterations };
    });
    for (const old of dropped) await this.discard(old.folder);
    return dropped;
  }

  discard(folder: string): Promise<void> {
    return this.storage.deleteFolder(folder);
  }

  /** The checkpoint folders that are in storage, committed or not. */
  async folders(): Promise<string[]> {
    return (await topLevelNames(this.storage, "checkpoint_")).filter((name) => ATTEMPT_FOLDER.test(name));
  }

  /** The newest checkpoint, after checking that it is still as it was committed. */
  async latest(): Promise<CommittedCheckpoint | undefined> {
    const latest = this.kept.at(-1);
    if (!latest) return undefined;
    const sizes = new Map((await listAll(this.storage.at(latest.folder))).map(({ key, size }) => [key, size]));
    const damaged = Object.keys(latest.files).find((key) => sizes.get(key) !== latest.files[key]);
    if (damaged)
      throw new InputError(
        `${this.storage.uri}/${latest.folder}/${damaged} was removed or changed after its commit. Put it back from a copy.`,
      );
    return latest;
  }

  async #append(entry: () => Entry<Spec>): Promise<void> {
    while (!(await this.#tryAppend(entry()))) {
      // A write of ours that seemed to fail may have landed.
      const taken = await this.#read(this.#next);
      if (taken.writer !== this.#writer)
        throw new FencedError(`Another trainer has taken over ${this.storage.uri}, so this one stopped.`);
      this.#apply(taken);
    }
  }

  async #tryAppend(entry: Entry<Spec>): Promise<boolean> {
    const created = await this.storage.create(
      entryKey(this.#next),
      encodeJson({ version: VERSION, writer: this.#writer, ...entry }),
    );
    if (created) this.#apply(entry);
    return created;
  }

  async #read(sequence: number): Promise<Entry<Spec> & { writer: string }> {
    const where = `${this.storage.uri}/${entryKey(sequence)}`;
    const text = await this.storage.read(entryKey(sequence));
    let entry: Entry<Spec> & { writer: string; version: number };
    try {
      entry = decodeJson(String(text));
    } catch {
      throw new StorageError(`${where} is missing or damaged. Put it back from a copy of the run.`);
    }
    requireVersion(where, entry.version, VERSION);
    return entry;
  }

  #apply(entry: Entry<Spec>): void {
    this.#next++;
    if (entry.type === "claim") {
      this.spec = entry.spec ?? this.spec;
      return;
    }
    const { iteration, metrics, checkpoint, dropped } = entry;
    while ((this.reports.at(-1)?.iteration ?? 0) >= iteration) this.reports.pop();
    this.reports.push({ iteration, metrics });
    if (dropped.length > 0) this.kept = this.kept.filter((old) => !dropped.includes(old.iteration));
    if (checkpoint) this.kept.push({ iteration, metrics, ...checkpoint });
  }
}
