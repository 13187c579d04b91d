import { stat } from "node:fs/promises";
import { join } from "node:path";
import { pause } from "../base/clock.ts";
import { undefinedIfMissing } from "../base/errors.ts";
import { eachFile } from "./folders.ts";
import type { Storage } from "./storage.ts";
import { isUploadMarker, UploadMarkers } from "./upload-markers.ts";
import { type LocalFile, versionOf, type WalkOptions, walk } from "./walk.ts";

export interface SyncOptions {
  intervalMs: number;
  mirrorDeletes: boolean;
  /** Put SageMaker's markers beside the files. They are never uploaded themselves. */
  withMarkers?: boolean;
  /** Told, on every pass, of a name that S3 cannot hold. Without this, such a name fails the pass. */
  onBadName?: WalkOptions["onBadName"];
  /** `writtenAt` is an uploaded file's time, in epoch milliseconds. */
  onChange?: (key: string, change: "uploaded" | "deleted", writtenAt?: number) => void;
}

// File times advance in ticks, so a file changed this recently could change again without a new time.
const TICK_MS = 20;

/** Keeps a store up to date with a folder that a program is writing, file by file. */
export class FolderSync {
  readonly #stored = new Map<string, string>();
  readonly #uploaded = new Set<string>();
  readonly #stopped = new AbortController();
  readonly #markers?: UploadMarkers;
  #lastPass: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly folder: string,
    private readonly storage: Storage,
    private readonly options: SyncOptions,
  ) {
    if (options.withMarkers) this.#markers = new UploadMarkers(folder);
  }

  /** What the folder holds now counts as stored already. */
  async start(): Promise<void> {
    for (const { key, stats } of (await this.#list()).files) this.#stored.set(key, versionOf(stats));
    void this.#loop();
  }

  /** Stores everything that the folder holds at this moment. */
  flush(): Promise<void> {
    const pass = this.#lastPass.then(() => this.#pass());
    this.#lastPass = pass.catch(() => {});
    return pass;
  }

  /** Starts no further upload, and waits for those in flight. */
  async stop(): Promise<void> {
    this.#stopped.abort();
    await this.#lastPass;
  }

  /** The keys that this sync has uploaded, and not deleted since. */
  get uploaded(): string[] {
    return [...this.#uploaded].filter((key) => this.#stored.has(key));
  }

  async markerThatWasRead(): Promise<string | undefined> {
    return this.#markers?.oneRead((await this.#list()).markers);
  }

  async #list(): Promise<{ files: LocalFile[]; markers: string[] }> {
    const files: LocalFile[] = [];
    const markers: string[] = [];
    for await (const file of walk(this.folder, { onBadName: this.options.onBadName })) {
      if (this.#markers && isUploadMarker(file.key)) markers.push(file.key);
      else files.push(file);
    }
    return { files, markers };
  }

  async #loop(): Promise<void> {
    // After a failure, the next pass tries again.
    while (await pause(this.options.intervalMs, this.#stopped.signal)) await this.flush().catch(() => {});
  }

  async #pass(): Promise<void> {
    const { files, markers } = await this.#list();
    const present = new Set(files.map(({ key }) => key));
    const changed = files.filter(({ key, stats }) => this.#stored.get(key) !== versionOf(stats));
    this.#markers?.tidy(markers, present);
    if (changed.some(({ stats }) => Date.now() - Number(stats.ctimeMs) < TICK_MS)) await pause(TICK_MS);
    await eachFile(changed, (file) => this.#upload(file));

    const gone = [...this.#stored.keys()].filter((key) => !present.has(key));
    if (!this.options.mirrorDeletes || this.#stopped.signal.aborted) return;
    await this.storage.delete(gone);
    for (const key of gone) {
      this.#stored.delete(key);
      this.options.onChange?.(key, "deleted");
    }
  }

  async #upload({ key, stats }: LocalFile): Promise<void> {
    if (this.#stopped.signal.aborted) return;
    const path = join(this.folder, key);
    const upload = () => this.storage.upload(path, key);
    try {
      await (this.#markers?.around(key, upload) ?? upload());
    } catch (error) {
      // A file that was renamed or cut meanwhile is the next pass's business.
      const now = await stat(path, { bigint: true }).catch(undefinedIfMissing);
      if (now && versionOf(now) === versionOf(stats)) throw error;
      return;
    }
    this.#stored.set(key, versionOf(stats));
    this.#uploaded.add(key);
    this.options.onChange?.(key, "uploaded", Number(stats.mtimeMs));
  }
}
