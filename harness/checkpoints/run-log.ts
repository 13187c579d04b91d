import { randomUUID } from "node:crypto";
import { FencedError, hasCode, InputError, requireVersion, StorageError } from "../base/errors.ts";
import { decodeJson, encodeJson } from "../base/json.ts";
import { eachFile } from "../storage/folders.ts";
import { listAll, type Storage, topLevelNames } from "../storage/storage.ts";
import { checkpointFolder, Litter, mailFolder } from "./litter.ts";
import type { CommittedCheckpoint, Report } from "./reports.ts";
import { type Retention, surplus } from "./retention.ts";

const LOG_FOLDER = "spotcheck-run";
const VERSION = 1;

type Entry<Spec> =
  // No attempt runs under an `idle` claim. A `tidied` one says that the attempts before it have left nothing.
  | { type: "claim"; spec?: Spec; idle?: true; tidied?: true }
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
  readonly #litter = new Litter();
  /** The claims under which attempts ran. */
  readonly #attempts = new Set<number>();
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
    for (let isClaimed = false; !isClaimed; ) {
      // A number that someone's folder ends in already is passed over, so that all which bears ours is ours.
      const idle = (await this.#namesOfAttempts()).some((name) => name.endsWith(`-${this.#next}`)) || undefined;
      if (await this.#tryAppend({ type: "claim", spec, idle })) isClaimed = !idle;
      else await (this.#claim === undefined ? this.load() : this.#catchUp());
    }
    this.#claim = this.#next - 1;
    await this.#removeLitter(this.#litter.folders.filter((folder) => !folder.endsWith(this.folderSuffix)));
  }

  /**
   * Removes what the attempts left, and notes that in the log, so that no later trainer deletes anything for them.
   * After a failure, a commit may still be on its way, and a claim must first settle whether it counts.
   */
  async tidy(afterFailure: boolean): Promise<void> {
    const fenced = afterFailure && (await this.claim().catch(keepIfFenced));
    // A trainer that was taken over has read all its own entries by now, and its workers may have written since.
    if (fenced || !afterFailure) await this.#removeLitter();
    if (fenced) throw fenced;
    await this.#tryAppend({ type: "claim", idle: true, tidied: true });
  }

  /** Part of every checkpoint folder's name, so that two attempts never write to the same one. */
  get folderSuffix(): string {
    return `-${this.#claim}`;
  }

  get mailFolder(): string {
    return mailFolder(this.#claim as number);
  }

  folderFor(iteration: number): string {
    return checkpointFolder(iteration, this.#claim as number);
  }

  /** Commits a report, with the files of these names if a checkpoint was uploaded for it. Returns what retention let go. */
  async commit(report: Report, files: string[] | undefined, retention: Retention): Promise<CommittedCheckpoint[]> {
    const checkpoint = files && (await this.#secure(this.folderFor(report.iteration), files));
    const entry = (): Entry<Spec> => {
      const dropped = checkpoint ? surplus([...this.kept, report], retention) : [];
      return { type: "report", ...report, checkpoint, dropped };
    };
    while (!(await this.#tryAppend(entry()))) await this.#catchUp();
    const { dropped } = this.#litter;
    for (const old of dropped) await this.#drop(old);
    return dropped;
  }

  /** Removes a folder that no entry has committed. */
  discard(folder: string): Promise<void> {
    return this.storage.deleteFolder(folder);
  }

  /** The checkpoint folders of this run's attempts that are in storage, committed or not. */
  async folders(): Promise<string[]> {
    const names = await topLevelNames(this.storage, "checkpoint_");
    return names.filter((name) => this.#attempts.has(Number(/^checkpoint_\d{6,}-(\d+)$/.exec(name)?.[1])));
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

  /** Checks that the uploaded files are all there, and flushes them: an older checkpoint is about to go for their sake. */
  async #secure(folder: string, names: string[]): Promise<Pick<CommittedCheckpoint, "folder" | "files">> {
    const place = this.storage.at(folder);
    const sizes = new Map((await listAll(place)).map(({ key, size }) => [key, size]));
    const missing = names.find((name) => !sizes.has(name));
    if (missing !== undefined) {
      // A trainer that has taken over removes this one's uploads, and then that is the cause.
      while (await this.storage.stat(entryKey(this.#next))) await this.#catchUp();
      throw new StorageError(
        `${place.uri}/${missing} was saved but is not in storage, so its checkpoint was not committed. Check that nothing else deletes there, or give the file another name.`,
      );
    }
    await place.flush(names);
    return { folder, files: Object.fromEntries(names.map((name) => [name, sizes.get(name) as number])) };
  }

  /** Only the committed files go. Others that someone has put beside them stay. */
  #drop({ folder, files }: CommittedCheckpoint): Promise<void> {
    return this.storage.delete(Object.keys(files).map((name) => `${folder}/${name}`));
  }

  async #removeLitter(folders = this.#litter.folders): Promise<void> {
    for (const folder of folders) await this.discard(folder);
    for (const old of this.#litter.dropped) await this.#drop(old);
  }

  async #namesOfAttempts(): Promise<string[]> {
    return (await Promise.all(["checkpoint_", "mail-"].map((start) => topLevelNames(this.storage, start)))).flat();
  }

  /** Reads the entry that has taken the next number. A write of ours that seemed to fail may have landed. */
  async #catchUp(): Promise<void> {
    const taken = await this.#read(this.#next);
    if (taken.writer !== this.#writer)
      throw new FencedError(`Another trainer has taken over ${this.storage.uri}, so this one stopped.`);
    this.#apply(taken);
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
    const sequence = this.#next++;
    if (entry.type === "claim") {
      this.spec = entry.spec ?? this.spec;
      if (entry.tidied) this.#litter.onTidied();
      // The first entry only creates the run.
      if (entry.idle || sequence === 0) return;
      this.#attempts.add(sequence);
      this.#litter.onClaim(sequence, this.kept.at(-1)?.iteration ?? 0);
      return;
    }
    const { iteration, metrics, checkpoint, dropped } = entry;
    while ((this.reports.at(-1)?.iteration ?? 0) >= iteration) this.reports.pop();
    this.reports.push({ iteration, metrics });
    const gone = dropped.length > 0 ? this.kept.filter((old) => dropped.includes(old.iteration)) : [];
    if (gone.length > 0) this.kept = this.kept.filter((old) => !gone.includes(old));
    if (checkpoint) this.kept.push({ iteration, metrics, ...checkpoint });
    this.#litter.onReport(iteration, checkpoint !== undefined, gone);
  }
}

const keepIfFenced = (error: unknown) => (error instanceof FencedError ? error : Promise.reject(error));
