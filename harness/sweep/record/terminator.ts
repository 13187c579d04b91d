import type { Dialect } from "../../history/reader/dialect.ts";
import { BARS, LINES } from "../../history/reader/reading.ts";
import { hasPendingSignal, signalIfAlive } from "../../hosts/process-table.ts";
import type { HeldCall, RunEnd } from "../../hosts/runner.ts";
import type { WarningSignal } from "../../model/signals.ts";
import type { ObjectVerb } from "../../storage/s3-layer/layer.ts";
import type { State } from "../media/state.ts";
import { followSteps } from "../run/live-curves.ts";
import type { LiveRun, Watcher } from "../run/watcher.ts";
import type { Cue } from "./cues.ts";
import { Recorder } from "./recorder.ts";

interface Termination {
  dialect: Dialect;
  metrics?: string;
  signal: WarningSignal;
  cue: Cue;
  /** The cue is counted from when the run has told of this many steps. */
  afterSteps: number;
  /** Without one the signal never reaches the program, and the kill is all that it gets. */
  graceSeconds?: number;
  /** No step of interest is printed before this much output. */
  pausesFrom: number;
}

/** How long the other ranks get to run ahead of the one that stands still. */
const HEAD_START_MS = 50;
/** How long a launcher gets to pass the signal on. */
const FORWARDING_MS = 1000;

/** Sends the warning signal on a cue, records what the program then saves, and kills it after the grace period. */
export class Terminator implements Watcher {
  readonly pauses = "all";
  readonly pausesFrom: number;
  readonly tickMs = 2;
  /** As the signal was sent: how many steps it had told of, and its state. */
  sent?: { afterSteps: number; state: State; recorder: Recorder };
  wasKilled = false;
  #calls = 0;
  #sendAt = Infinity;
  #killAt = Infinity;
  #stopped?: number;
  #steps = () => 0;

  constructor(private readonly termination: Termination) {
    this.pausesFrom = termination.pausesFrom;
  }

  onStart({ log }: LiveRun): void {
    const counts = followSteps(log, this.termination.dialect, this.termination.metrics);
    this.#steps = () => counts()[0] ?? 0;
  }

  async onCall(call: HeldCall, run: LiveRun): Promise<number | undefined> {
    if (!this.sent && this.#sendAt === Infinity && this.#isCue(call.kind, run)) await this.#begin(run, call);
    return this.sent?.recorder.onCall(call, run);
  }

  onObject(uri: string, verb: ObjectVerb, run: LiveRun): void {
    if (this.sent) this.sent.recorder.onObject(uri, verb, run);
    else if (this.termination.cue.during === "a save" && this.#isCue("write", run)) this.#send(run);
  }

  async onTick(run: LiveRun): Promise<void> {
    const now = Date.now();
    if (now > this.#killAt) {
      this.wasKilled = true;
      return run.kill();
    }
    if (this.sent) {
      if (this.#stopped && (hasPendingSignal(this.#stopped) || now > this.#sendAt + FORWARDING_MS)) {
        signalIfAlive(this.#stopped, "SIGCONT");
        this.#stopped = undefined;
      }
      return this.sent.recorder.onTick(run);
    }
    // Freezing ends with a SIGCONT to all, which would wake the rank that stands still.
    if (now >= this.#sendAt) return this.#stopped ? this.#send(run) : run.frozen(async () => this.#send(run));
    // Only a printed step of a traced run is held. Any other is looked for every few milliseconds.
    const printsSteps = [LINES, BARS].includes(this.termination.dialect[0]?.source ?? "");
    if ((run.isTraced && printsSteps) || this.#sendAt < Infinity) return;
    await run.frozen(async () => {
      run.readMetricFiles();
      // Where no call is held, the nearest to a cue inside a save or a step is the step itself.
      if (!this.sent && this.#isCue(run.isTraced ? "output" : "any", run)) await this.#begin(run);
    });
  }

  onEnd(run: LiveRun, end: RunEnd): void {
    this.sent?.recorder.onEnd(run, end);
  }

  #isCue(kind: HeldCall["kind"] | "any", { log }: LiveRun): boolean {
    const { cue, afterSteps } = this.termination;
    log.catchUp({ isStill: true });
    if (this.#steps() < afterSteps) return false;
    if (kind === "any" || cue.during === "a step") return true;
    if (!cue.during) return kind === "output";
    const counts = cue.during === "a save" ? kind !== "output" && kind !== "batch" : kind === "batch";
    return counts && ++this.#calls >= cue.call;
  }

  async #begin(run: LiveRun, call?: HeldCall): Promise<void> {
    const { cue, graceSeconds } = this.termination;
    if (cue.during === "a step") {
      this.#sendAt = Date.now() + cue.afterMs;
    } else if (call?.thread && graceSeconds && run.processes().length > 1) {
      // Ranks are never quite level. With one of them behind, the signal finds them on two sides of any check for it.
      this.#stopped = call.thread;
      signalIfAlive(call.thread, "SIGSTOP");
      this.#sendAt = Date.now() + HEAD_START_MS;
    } else {
      this.#send(run);
      if (graceSeconds === undefined) await run.kill();
    }
  }

  #send(run: LiveRun): void {
    const { signal, graceSeconds } = this.termination;
    run.log.catchUp();
    const state = run.slot.record();
    this.sent = { afterSteps: this.#steps(), state, recorder: new Recorder(state) };
    this.#killAt = Date.now() + (graceSeconds ?? 0) * 1000;
    if (graceSeconds !== undefined) run.signal(signal);
  }
}
