// Tells how far a sweep has come, in restarts that really run.
import { groupBy } from "../base/group-by.ts";
import type { SweepOptions } from "../model/verify-options.ts";
import type { Observer } from "./outcome.ts";
import type { CrashPoint } from "./plan/crash-point.ts";
import { MOST_LIKE_SAVES } from "./restart/inference.ts";
import type { Progress } from "./restart/restart.ts";
import type { Restarter } from "./restart/restarter.ts";

/** Whoever waits longer than this is told how to shorten the sweep, and what it has met so far. */
const LONG_SWEEP_SECONDS = 120;
/** A restart has only the rest of the run to do, or less if it joins another. It shares the machine, though. */
const SHARE_OF_A_RUN = 0.9;

export class ProgressMeter {
  /** The states that were restarted from here, and all that have a result. Neither ever shrinks. */
  readonly #restarted = new Set<string>();
  readonly #judged = new Set<string>();
  #points: readonly CrashPoint[] = [];
  #toBeRecorded = 0;
  #jobs = 1;
  readonly #startedAt = Date.now();

  constructor(
    private readonly options: Pick<SweepOptions, "exhaustive">,
    private readonly mostRestarts: number,
    private readonly tell: Observer["tell"],
  ) {}

  /** `toBeRecorded` is about how many more points further runs will bring. */
  plan(points: readonly CrashPoint[], { trials }: Progress, toBeRecorded = 0): void {
    this.#points = points;
    this.#toBeRecorded = toBeRecorded;
    for (const stateId of trials.keys()) this.#judged.add(stateId);
  }

  /** Says whether the sweep will be a long one. */
  announce(states: number, { jobs, seconds: each }: Restarter, secondsLeft: number): boolean {
    this.#jobs = jobs;
    const restarts = this.#expected();
    const seconds = Math.min(secondsLeft, Math.ceil(restarts / jobs) * each * SHARE_OF_A_RUN);
    const isLong = seconds > LONG_SWEEP_SECONDS;
    this.tell({ is: "planned", states, restarts, jobs, seconds, isLong });
    return isLong;
  }

  note({ stateId }: CrashPoint, wasRestarted: boolean): void {
    this.#judged.add(stateId);
    if (!wasRestarted) return;
    this.#restarted.add(stateId);
    const [done, total] = [this.#restarted.size, this.#expected()];
    // The first ones began side by side, so their pace says little.
    const secondsLeft =
      done > this.#jobs ? (((Date.now() - this.#startedAt) / done) * (total - done)) / 1000 : undefined;
    this.tell({ is: "progress", done, total, secondsLeft });
  }

  finish(): void {
    this.tell({ is: "progress", done: this.#restarted.size, total: this.#restarted.size });
  }

  #expected(): number {
    const { length: open } = this.#points.filter(this.#isOpen);
    const left = (this.options.exhaustive ? open : this.#likelyLeft()) + this.#toBeRecorded;
    return Math.max(this.#restarted.size, Math.min(this.mostRestarts, this.#restarted.size + left));
  }

  readonly #isOpen = ({ stateId }: CrashPoint) => !this.#judged.has(stateId);

  /** Of like saves only one is tried, and its moments are narrowed down by halves. */
  #likelyLeft(): number {
    const inSaves = this.#points.filter(({ between }) => between !== undefined);
    const unlike = [...groupBy(inSaves, (point) => point.likeness ?? point).values()].flatMap((same) =>
      same.slice(0, 1),
    );
    const bySave = [...groupBy(unlike, ({ save }) => save).values()].map((moments) => {
      const tried = moments.filter(({ stateId }) => this.#restarted.has(stateId)).length;
      return Math.min(moments.filter(this.#isOpen).length, Math.max(1, Math.floor(Math.log2(moments.length)) - tried));
    });
    const between = this.#points.filter(({ between }) => between === undefined);
    const byLikeness = [...groupBy(between, (point) => point.likeness ?? point).values()].map((alike) => {
      const open = alike.filter(this.#isOpen).length;
      return Math.max(0, Math.min(open, MOST_LIKE_SAVES - (alike.length - open)));
    });
    return [...bySave, ...byLikeness].reduce((sum, each) => sum + each, 0);
  }
}
