import type { HeldCall } from "../../hosts/runner.ts";
import type { WarningSignal } from "../../model/signals.ts";
import type { ObjectVerb } from "../../storage/s3-layer/layer.ts";
import type { LiveRun, Watcher } from "../run/watcher.ts";

/** Sees whether the program's first process ever has a handler for a signal. */
export class HandlerWatch implements Watcher {
  readonly tickMs = 20;
  hasSeenOne = false;

  constructor(private readonly signal: WarningSignal) {}

  onCall(_call: HeldCall, run: LiveRun): void {
    this.onTick(run);
  }

  onObject(_uri: string, _verb: ObjectVerb, run: LiveRun): void {
    this.onTick(run);
  }

  onTick(run: LiveRun): void {
    this.hasSeenOne ||= run.handles(this.signal);
  }
}
