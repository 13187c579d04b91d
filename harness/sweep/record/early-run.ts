import type { Run } from "../run/order.ts";
import type { Watcher } from "../run/watcher.ts";

/** A run that is begun beside the recorded one, in the hope that it will be wanted. It gives way if memory gets short. */
export class EarlyRun {
  readonly #run: Promise<Run | undefined>;
  readonly #leastMemory = process.availableMemory() / 2;
  #isCancelled = false;
  #hasBegun = false;
  #isAlone = false;

  constructor(mayBegin: false | Promise<boolean>, begin: (watcher: Watcher) => Promise<Run>) {
    const watcher: Watcher = {
      tickMs: 50,
      onTick: async (run) => {
        this.#isCancelled ||= !this.#isAlone && process.availableMemory() < this.#leastMemory;
        if (this.#isCancelled) await run.stop("It was begun early, and is not wanted.");
      },
    };
    this.#run = Promise.resolve(mayBegin).then((may) => {
      this.#hasBegun = may && !this.#isCancelled;
      return this.#hasBegun ? begin(watcher) : undefined;
    });
    // Whoever asks for the result hears of it.
    this.#run.catch(() => {});
  }

  /** Once the recorded run is over. Nothing, if it was never begun or gave way. */
  async result(): Promise<Run | undefined> {
    this.#isAlone = true;
    const run = await this.#run;
    return this.#isCancelled ? undefined : run;
  }

  async cancel(): Promise<void> {
    this.#isCancelled = true;
    if (this.#hasBegun) await this.#run.catch(() => {});
  }
}
