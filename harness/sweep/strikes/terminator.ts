import { handledBy, hasPendingSignal, signalIfAlive } from "../../hosts/process-table.ts";
import type { HeldCall, RunEnd } from "../../hosts/runner.ts";
import { WARNING_SIGNALS } from "../../model/signals.ts";
import type { ObjectVerb } from "../../storage/s3-layer/layer.ts";
import type { State } from "../media/state.ts";
import { Recorder } from "../record/recorder.ts";
import type { LiveRun, Watcher } from "../run/watcher.ts";
import type { Notice } from "../schedulers/scheduler.ts";
import { Family } from "./family.ts";
import { Following, type Reading } from "./following.ts";
import { LongSave, programIn, savingSignalOf } from "./long-save.ts";
import type { Termination } from "./strike.ts";

/** How long the other ranks get to run ahead of the one that stands still. */
const HEAD_START_MS = 50;
/** How long a launcher gets to pass the signal on. */
const FORWARDING_MS = 1000;

/** Gives a notice on a cue, records what the program then saves, and kills it after the grace period. */
export class Terminator implements Watcher {
  readonly pauses = "all";
  readonly pausesFrom: number;
  readonly tickMs = 2;
  /** As the signal was sent: how many steps it had told of, and its state. */
  sent?: { afterSteps: number; state: State; recorder: Recorder };
  wasKilled = false;
  #calls = 0;
  #sendAt = Infinity;
  /** When the notice that was last given runs out, and the one that then follows. */
  #graceEnd = { at: Infinity, next: undefined as Notice | undefined };
  #stopped?: number;
  #longSave?: LongSave;
  #following!: Following;

  constructor(
    private readonly termination: Termination,
    private readonly reading: Reading,
  ) {
    this.pausesFrom = termination.pausesFrom;
  }

  onStart(run: LiveRun): void {
    this.#following = new Following(run, this.reading);
  }

  async onCall(call: HeldCall, run: LiveRun): Promise<number | undefined> {
    if (!this.sent && this.#sendAt === Infinity && this.#isCue(call.kind, call)) await this.#begin(run, call);
    return this.sent?.recorder.onCall(call, run);
  }

  onObject(uri: string, verb: ObjectVerb, run: LiveRun): void {
    if (this.sent) this.sent.recorder.onObject(uri, verb, run);
    else if (this.termination.cue.during === "a save" && this.#isCue("write")) this.#send(run);
  }

  async onTick(run: LiveRun): Promise<void> {
    const now = Date.now();
    if (this.#longSave) return this.#followWarning(run, this.#longSave);
    if (now > this.#graceEnd.at) return this.#graceEnd.next ? this.#give(this.#graceEnd.next, run) : this.#kill(run);
    if (this.sent) {
      if (this.#stopped && (hasPendingSignal(this.#stopped) || now > this.#sendAt + FORWARDING_MS)) {
        signalIfAlive(this.#stopped, "SIGCONT");
        this.#stopped = undefined;
      }
      return this.sent.recorder.onTick(run);
    }
    // Freezing ends with a SIGCONT to all, which would wake the process that stands still.
    const stopsOne = this.#stopped || this.termination.way === "during a long save";
    if (now >= this.#sendAt) return stopsOne ? this.#send(run) : run.frozen(async () => this.#send(run));
    // Only a printed step of a traced run is held. Any other is looked for every few milliseconds.
    if ((run.isTraced && this.#following.printsSteps) || this.#sendAt < Infinity) return;
    // Freezing it again and again would make the imports before its first step take three times as long.
    if (run.isTraced && this.#following.stepsAt() === 0) return;
    await run.frozen(async () => {
      // Where no call is held, the nearest to a cue inside a save or a step is the step itself.
      if (this.sent || !this.#isCue(run.isTraced ? "output" : "any")) return;
      if (stopsOne) this.#sendAt = now;
      else await this.#begin(run);
    });
  }

  onEnd(run: LiveRun, end: RunEnd): void {
    this.#longSave?.end("job ended");
    this.sent?.recorder.onEnd(run, end);
  }

  #isCue(kind: HeldCall["kind"] | "any", call?: HeldCall): boolean {
    const { cue, afterSteps } = this.termination;
    if (this.#following.stepsAt(call) < afterSteps) return false;
    if (kind === "any" || cue.during === "a step") return true;
    if (!cue.during) return kind === "output";
    const counts = cue.during === "a save" ? kind !== "output" && kind !== "batch" : kind === "batch";
    return counts && ++this.#calls >= cue.call;
  }

  async #begin(run: LiveRun, call?: HeldCall): Promise<void> {
    const { cue, notice, way } = this.termination;
    const printer = call?.kind === "output" ? call.process : undefined;
    if (cue.during === "a step") {
      this.#sendAt = Date.now() + cue.afterMs;
    } else if (!way && notice.graceSeconds && run.processes().length > 1 && (printer ?? (notice.by && call?.process))) {
      // Ranks are never quite level. With one of them behind, the signal finds them on two sides of any check for it.
      // A scheduler's signal also takes a while to arrive, and the program must not have moved on by then.
      this.#stopped = call?.process;
      signalIfAlive(this.#stopped as number, "SIGSTOP");
      this.#sendAt = Date.now() + HEAD_START_MS;
    } else {
      this.#send(run);
      if (notice.graceSeconds === undefined) await run.kill();
    }
  }

  #send(run: LiveRun): void {
    const { notice, way } = this.termination;
    const [first, ...peers] = way ? programIn(new Family(run), this.#following.callers, notice) : [];
    if (first && way === "during a long save") this.#longSave = new LongSave(run, [first, ...peers], notice);
    run.log.catchUp();
    const state = run.slot.record();
    this.sent = { afterSteps: this.#following.steps, state, recorder: new Recorder(state) };
    if (way !== "straight to the program") {
      this.#give(way ? { ...notice, next: undefined } : notice, run);
      return;
    }
    const signal = first && savingSignalOf(handledBy(first, WARNING_SIGNALS), notice);
    if (first && signal) for (const pid of [first, ...peers]) signalIfAlive(pid, signal);
    this.#graceEnd = { at: Date.now() + (notice.graceSeconds ?? 0) * 1000, next: undefined };
  }

  #give({ signal, trigger = signal, graceSeconds, next }: Notice, run: LiveRun): void {
    this.#graceEnd = { at: Date.now() + (graceSeconds ?? 0) * 1000, next };
    if (graceSeconds !== undefined) run.signal(trigger);
  }

  async #followWarning(run: LiveRun, longSave: LongSave): Promise<void> {
    const outcome = longSave.outcome();
    if (!outcome) return;
    this.#longSave = undefined;
    this.#graceEnd.at = Date.now() + (this.termination.notice.graceSeconds ?? 0) * 1000;
    if (outcome.missed === "job ended" || this.termination.endsOnArrival) await this.#kill(run);
  }

  #kill(run: LiveRun): Promise<void> {
    this.wasKilled = true;
    return run.kill();
  }
}
