// A test's save is over in a moment, and a real one takes minutes. So the program is stopped while a warning goes round.
import { secretsIn } from "../../base/secrets.ts";
import type { EventOf } from "../../history/events.ts";
import { commandOf, handledBy, nameOf, pendingFor, restOf, signalIfAlive } from "../../hosts/process-table.ts";
import { WARNING_SIGNALS } from "../../model/signals.ts";
import type { LiveRun } from "../run/watcher.ts";
import type { Notice } from "../schedulers/scheduler.ts";
import { Family } from "./family.ts";

type Missed = EventOf<"warned">["missed"];

/** The other processes have done all that they will once none has run for this long. A launcher may poll for its signals. */
const REST_MS = { onceItCame: 60, otherwise: 400 };
/** Some never rest. */
const LONGEST_WAIT_MS = 4000;

/** The signal that a program would save on: the warning, or else the one that a script may turn the warning into. */
export const savingSignalOf = (handles: readonly string[], { signal }: Pick<Notice, "signal">) =>
  [signal, "SIGTERM" as const].find((each) => handles.includes(each));

/** Of the processes that print or save, the innermost that could save on this notice, with their peers. */
export function programIn(family: Family, callers: Iterable<number>, notice: Notice): number[] {
  const able = [...callers].filter((pid) => family.has(pid) && savingSignalOf(handledBy(pid, WARNING_SIGNALS), notice));
  const innermost = able.filter((pid) => !able.some((other) => family.ancestorsOf(other).includes(pid)));
  return [...new Set(innermost.flatMap((pid) => [pid, ...family.peersOf(pid)]))];
}

const describe = (pid: number) => ({
  name: nameOf(pid),
  command: commandOf(pid),
  handles: handledBy(pid, WARNING_SIGNALS),
});

/** Holds the program, and tells the history what became of the warning meanwhile. */
export class LongSave {
  readonly #wrappers: number[];
  readonly #facts: Pick<EventOf<"warned">, "program" | "through">;
  readonly #begunAt = Date.now();
  #rest = { as: "" as string | undefined, since: 0 };
  #isOver = false;

  constructor(
    private readonly run: LiveRun,
    private readonly program: [number, ...number[]],
    private readonly notice: Notice,
  ) {
    // The first process is the scheduler's own.
    this.#wrappers = new Family(run).ancestorsOf(program[0]).slice(1);
    this.#facts = { program: describe(program[0]), through: this.#wrappers.map(describe) };
    run.keepSecret(secretsIn(this.#facts));
    for (const pid of program) signalIfAlive(pid, "SIGSTOP");
  }

  /** Nothing while that is still open. Unless the job has ended, the program then goes on. */
  outcome(): { missed?: Missed } | undefined {
    const { run, program, notice } = this;
    const family = new Family(run);
    if (!program.every((pid) => family.has(pid))) return this.end("job ended");
    const pending: string[] = pendingFor(program[0], WARNING_SIGNALS).filter((signal) => signal !== "SIGCONT");
    const now = Date.now();
    const as = restOf([run.supervisor, ...family.all.filter((pid) => !program.includes(pid))]);
    if (as === undefined || as !== this.#rest.as) this.#rest = { as, since: now };
    const hasRested = now - this.#rest.since >= (pending.length > 0 ? REST_MS.onceItCame : REST_MS.otherwise);
    if (!hasRested && now - this.#begunAt < LONGEST_WAIT_MS) return undefined;

    // SLURM ends the steps of a job whose script is over. At the time limit that is so in any case.
    const isEnding = notice.next && pending.includes("SIGTERM") && !this.#wrappers.every((pid) => family.has(pid));
    if (isEnding) return this.end("job ended");
    for (const pid of program) signalIfAlive(pid, "SIGCONT");
    const hasHandler = this.#facts.program.handles.includes(notice.signal);
    if (pending.includes(notice.signal)) return this.end(hasHandler ? undefined : "no handler");
    return this.end(hasHandler && pending.length === 0 ? "never came" : undefined);
  }

  end(missed: Missed): { missed?: Missed } {
    if (!this.#isOver)
      this.run.log.record({ type: "warned", attempt: 1, signal: this.notice.signal, missed, ...this.#facts });
    this.#isOver = true;
    return { missed };
  }
}
