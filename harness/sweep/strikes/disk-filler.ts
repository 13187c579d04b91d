import { constants } from "node:os";
import type { HeldCall, RunEnd } from "../../hosts/runner.ts";
import type { ObjectVerb } from "../../storage/s3-layer/layer.ts";
import type { State } from "../media/state.ts";
import { Recorder } from "../record/recorder.ts";
import type { LiveRun, Watcher } from "../run/watcher.ts";
import { Following, type Reading } from "./following.ts";

export interface Filling {
  /** The disk is full from this call on, counted among those that need room once the run has told of `afterSteps`. */
  call: number;
  afterSteps: number;
  /** A program that goes on without its saves is killed here, before it can tidy up as a finished one may. */
  lastStep: number;
}

/** Fails every write to the checkpoint from one call on, and records what the program then does to its files. */
export class DiskFiller implements Watcher {
  readonly pauses = "all";
  filled?: { by: HeldCall; state: State; recorder: Recorder };
  #calls = 0;
  #following!: Following;

  constructor(
    private readonly filling: Filling,
    private readonly reading: Reading,
  ) {}

  onStart(run: LiveRun): void {
    this.#following = new Following(run, this.reading);
  }

  async onCall(call: HeldCall, run: LiveRun): Promise<number> {
    const { afterSteps, lastStep } = this.filling;
    const steps = this.#following.stepsAt(call);
    if (!this.filled && steps >= afterSteps && call.needsRoom && ++this.#calls >= this.filling.call) {
      const state = run.slot.record();
      this.filled = { by: call, state, recorder: new Recorder(state) };
    }
    if (!this.filled) return 0;
    if (steps >= lastStep && afterSteps < lastStep) await run.kill();
    this.filled.recorder.onCall(call, run);
    // A disk with no room for data often still has some for an empty file.
    const fails = call.needsRoom && (call.kind === "write" || this.filled.by.kind !== "write");
    return fails ? -constants.errno.ENOSPC : 0;
  }

  onObject(uri: string, verb: ObjectVerb, run: LiveRun): void {
    this.filled?.recorder.onObject(uri, verb, run);
  }

  onEnd(run: LiveRun, end: RunEnd): void {
    this.filled?.recorder.onEnd(run, end);
  }
}
