import { signalIfAlive } from "../../hosts/process-table.ts";
import type { HeldCall } from "../../hosts/runner.ts";
import type { State } from "../media/state.ts";
import type { LiveRun, Watcher } from "../run/watcher.ts";
import { Family, Ranks } from "./family.ts";
import { Following, type Reading } from "./following.ts";
import { changesCheckpoint } from "./save-calls.ts";
import type { RankDeath } from "./strike.ts";

/** Kills one rank, and leaves the others and their launcher to do what they will. */
export class RankKiller implements Watcher {
  readonly pauses = "all";
  readonly tickMs = 20;
  /** How many steps had been told of, and the path that it was about to change. */
  killed?: { afterSteps: number; at?: string };
  /** What the ranks left, once they have all ended. */
  left?: State;
  wereStartedAnew = false;
  #calls = 0;
  /** The run's processes as the rank was killed. */
  #before: number[] = [];
  #following!: Following;
  #ranks!: Ranks;

  constructor(
    private readonly death: RankDeath,
    private readonly reading: Reading,
  ) {}

  get ranks(): number[] {
    return this.#ranks.all;
  }

  onStart(run: LiveRun): void {
    this.#following = new Following(run, this.reading);
    this.#ranks = new Ranks(run, this.#following.callers);
  }

  onCall(call: HeldCall, run: LiveRun): undefined {
    const { rank, call: wanted } = this.death;
    if (this.killed) return void this.#followOthers(run);
    if (this.#following.stepsAt(call) < this.death.afterSteps) return;
    if (!wanted) this.#kill(run);
    else if (changesCheckpoint(call) && this.#ranks.of(call) === rank && ++this.#calls >= wanted)
      this.#kill(run, call.path);
  }

  onTick(run: LiveRun): void {
    if (this.killed) this.#followOthers(run);
    // A step that is not printed holds no call.
    else if (!this.death.call && !this.#following.printsSteps)
      this.onCall({ kind: "output", path: "", background: false }, run);
  }

  onEnd(run: LiveRun): void {
    if (this.killed) this.left ??= run.slot.record();
  }

  #kill(run: LiveRun, at?: string): void {
    const { rank } = this.death;
    const victim = this.#ranks.all[rank];
    if (!victim) return;
    this.#before = run.processes();
    signalIfAlive(victim, "SIGKILL");
    this.killed = { afterSteps: this.#following.steps, at };
    run.log.record({ type: "rank-killed", attempt: 1, rank });
  }

  #followOthers(run: LiveRun): void {
    if (this.wereStartedAnew) return;
    const family = new Family(run);
    if (!this.left && !this.#ranks.all.some((pid) => family.has(pid))) {
      run.log.catchUp({ isStill: true });
      this.left = run.slot.record();
      run.log.record({ type: "ranks", attempt: 1, change: "ended" });
    }
    const newcomers = family.all.filter((pid) => !this.#before.includes(pid));
    this.wereStartedAnew = this.left !== undefined && family.ranksAmong(newcomers).length >= this.#ranks.all.length;
    if (this.wereStartedAnew) run.log.record({ type: "ranks", attempt: 1, change: "started anew" });
  }
}
