import { statSync } from "node:fs";
import { join } from "node:path";
import type { HeldCall } from "../hosts/runner.ts";
import { isLog, patternOf } from "./file-names.ts";
import type { LiveRun, Watcher } from "./program.ts";
import { changedPaths, type Snapshot, type SnapshotStore, sizeOf, stampOfFolder } from "./snapshots.ts";

/** One change to the checkpoint folder, and the state that it left. */
export interface Change {
  snapshot: Snapshot;
  paths: string[];
  /** How much had been printed when it was made. */
  offset: number;
  background: boolean;
}

// Past these, a copy is made each time the size or the count has doubled, or the work would grow with its square.
const EVERY_WRITE_BYTES = 8 * 2 ** 20;
const EVERY_REPEAT = 64;

/** Copies the folder after each change. A traced run is held before each call, and any other is sampled. */
export class Recorder implements Watcher {
  readonly pauses = "changes";
  readonly tickMs = 2;
  readonly changes: Change[] = [];
  /** Whether some changes were passed over. */
  thinned = false;
  #latest: Snapshot;
  #previous?: HeldCall & { offset: number };
  #stamp = "";
  /** How often each sort of call was made since the program last printed. */
  readonly #repeats = new Map<string, number>();
  /** The files that were called on since the last copy. */
  readonly #touched = new Set<string>();

  constructor(
    private readonly store: SnapshotStore,
    initial: Snapshot,
    private readonly isTraced: boolean,
  ) {
    this.#latest = initial;
  }

  onCall(call: HeldCall, run: LiveRun): void {
    const offset = run.outputSize();
    const isThinned = this.#isRepeat(call, offset) || this.#growsLargeFile(call, run);
    this.thinned ||= isThinned;
    // What is seen before this call is the work of the one before it.
    if (!isThinned) this.onEnd(run);
    this.#previous = { ...call, offset };
    this.#touched.add(call.path);
  }

  /** Such as the writes of one file, or the files of one save whose names differ only in their digits. */
  #isRepeat({ kind, path }: HeldCall, offset: number): boolean {
    if (offset !== this.#previous?.offset) this.#repeats.clear();
    const sort = `${kind} ${patternOf(path)}`;
    const count = (this.#repeats.get(sort) ?? 0) + 1;
    this.#repeats.set(sort, count);
    return count > EVERY_REPEAT && !Number.isInteger(Math.log2(count));
  }

  #growsLargeFile({ kind, path }: HeldCall, run: LiveRun): boolean {
    const copied = sizeOf(this.#latest.get(path));
    if (kind !== "write" || this.#previous?.kind !== "write" || path !== this.#previous.path) return false;
    return (
      copied > EVERY_WRITE_BYTES &&
      (statSync(join(run.folder, path), { throwIfNoEntry: false })?.size ?? 0) < 2 * copied
    );
  }

  onTick = async (run: LiveRun): Promise<void> => {
    if (this.isTraced || stampOfFolder(run.folder) === this.#stamp) return;
    await run.frozen(async () => {
      this.#stamp = stampOfFolder(run.folder);
      this.onEnd(run);
    });
  };

  onEnd(run: LiveRun): void {
    const snapshot = this.store.take(run.folder, this.#touched);
    this.#touched.clear();
    const paths = changedPaths(this.#latest, snapshot).filter((path) => !isLog(path));
    this.#latest = snapshot;
    if (paths.length > 0)
      this.changes.push({
        snapshot,
        paths,
        offset: this.#previous?.offset ?? run.outputSize(),
        background: this.#previous?.background ?? true,
      });
  }
}
