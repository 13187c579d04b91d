import { stat } from "node:fs/promises";
import { join } from "node:path";
import { pause } from "../base/clock.ts";
import { undefinedIfMissing } from "../base/errors.ts";
import { eachFile } from "./folders.ts";
import type { Storage } from "./storage.ts";
import { type LocalFile, versionOf, walk } from "./walk.ts";

export interface SyncOptions {
  intervalMs: number;
  mirrorDeletes: boolean;
  onChange?: (key: string, change: "uploaded" | "deleted") => void;
}

// File times advance in ticks, so a file changed this recently could change again without a new time.
const TICK_MS = 20;

/** Keeps a store up to date with a folder that a program is writing, file by file. */
export class FolderSync {
  readonly #stored = new Map<string, string>();
  readonly #stopped = new AbortController();
  #lastPass: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly folder: string,
    private readonly storage: Storage,
    private readonly options: SyncOptions,
  ) {}

  /** What the folder holds now counts as stored already. */
  async start(): Promise<void> {
    for await (const { key, stats } of walk(this.folder)) this.#stored.set(key, versionOf(stats));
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

  async #loop(): Promise<void> {
    // After a failure, the next pass tries again.
    while (await pause(this.options.intervalMs, this.#stopped.signal)) await this.flush().catch(() => {});
  }

  async #pass(): Promise<void> {
    const present = new Set<string>();
    const changed: LocalFile[] = [];
    for await (const file of walk(this.folder)) {
      present.add(file.key);
      if (this.#stored.get(file.key) !== versionOf(file.stats)) changed.push(file);
    }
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
    try {
      await this.storage.upload(path, key);
    } catch (error) {
      // A file that was renamed or cut meanwhile is the next pass's business.
      const now = await stat(path, { bigint: true }).catch(undefinedIfMissing);
      if (now && versionOf(now) === versionOf(stats)) throw error;
      return;
    }
    this.#stored.set(key, versionOf(stats));
    this.options.onChange?.(key, "uploaded");
  }
}
