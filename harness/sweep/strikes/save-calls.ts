// The calls that make one save, so that a run can be struck at each.
import type { HeldCall } from "../../hosts/runner.ts";
import type { LiveRun, Watcher } from "../run/watcher.ts";
import { Ranks } from "./family.ts";
import { Following, type Reading } from "./following.ts";

/** A save's calls come once a run has told of `from` steps, and before it has told of more than `to`. */
export interface SaveWindow {
  from: number;
  to: number;
}

export interface SaveCall extends Pick<HeldCall, "kind" | "path" | "needsRoom"> {
  /** Where it has several, the place among the ranks of the process that made it, or that started that process. */
  rank?: number;
}

/** A log or a large file may have thousands of writes. */
const MOST_CALLS = 20_000;

export const changesCheckpoint = ({ kind }: HeldCall): boolean => kind !== "output" && kind !== "batch";

/** Lists the calls in a window, and then stops the run. */
export class SaveCalls implements Watcher {
  readonly pauses = "all";
  readonly calls: SaveCall[] = [];
  ranks = 0;
  #following!: Following;
  #ranks!: Ranks;
  #isOver = false;

  constructor(
    private readonly window: SaveWindow,
    private readonly reading: Reading,
  ) {}

  onStart(run: LiveRun): void {
    this.#following = new Following(run, this.reading);
    this.#ranks = new Ranks(run, this.#following.callers);
  }

  async onCall(call: HeldCall, run: LiveRun): Promise<undefined> {
    const steps = this.#following.stepsAt(call);
    if (steps < this.window.from || this.#isOver) return;
    this.#isOver = steps > this.window.to || this.calls.length >= MOST_CALLS;
    if (this.#isOver) return void (await run.stop("The calls of its save have been listed."));
    if (!changesCheckpoint(call)) return;
    const { kind, path, needsRoom } = call;
    this.calls.push({ kind, path, needsRoom, rank: this.#ranks.of(call) });
    if (this.calls.length === 1 || this.calls.at(-1)?.rank !== undefined) this.ranks = this.#ranks.all.length;
  }
}
