import { eventsOf } from "../../history/events.ts";
import type { Dialect } from "../../history/reader/dialect.ts";
import { pointsOf, type Trace, traceOf } from "../../history/trace.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import type { State } from "../media/state.ts";
import type { RecordedProgram } from "../record/record.ts";
import { Brake } from "../run/brake.ts";
import type { RunProgram } from "../run/order.ts";
import { Watchdog } from "../run/watchdog.ts";

/** `cold` is as a user would start it. `bare` is neither traced nor probed, in case that is what it fails under. */
export type RestartStyle = "usual" | "slowed" | "cold" | "bare";

/** Somewhere to restart the program: this machine, or SageMaker. */
export interface Restarter {
  readonly jobs: number;
  /** About how long one restart takes. */
  readonly seconds: number;
  readonly canSlow: boolean;
  /** How many more it may start. */
  left(): number;
  restart(state: State, style: RestartStyle): Promise<Trace>;
}

const LEAST_HELD_MS = 300;
/** How much longer a slowed run may take. */
const SLOWDOWN = 5;

export function localRestarter(
  run: RunProgram,
  options: SweepOptions,
  recording: RecordedProgram,
  mostAtOnce: number,
): Restarter {
  const { dialect, coldSeconds } = recording;
  const launch = { ...recording.launch, ranks: options.resumeRanks };
  const seconds = Math.min(recording.run.seconds, recording.second.seconds);
  // Patience is ten times this: for the training, and for two slow starts.
  const coldPatience = Math.min(coldSeconds, seconds + coldSeconds / 5);
  let hasHung = false;
  const styles = {
    usual: { purpose: "restart", launch, patience: seconds, keepsFootprint: !options.exhaustive },
    slowed: { purpose: "slowed", launch, patience: SLOWDOWN * seconds },
    cold: { purpose: "confirm", launch: { ...launch, warm: false }, patience: coldPatience },
    bare: {
      purpose: "confirm",
      launch: { ...launch, warm: false, untraced: true, unprobed: true },
      patience: coldPatience,
    },
  };
  return {
    jobs: Math.min(options.jobs, mostAtOnce, launch.gpus?.length ?? Infinity),
    seconds,
    canSlow: true,
    left: () => Infinity,
    async restart(state, style) {
      const { patience, ...order } = styles[style];
      const slowed = style === "slowed";
      const watchdog = new Watchdog(
        withMostSteps(dialect, options),
        options.metrics,
        patience,
        () => hasHung && style === "usual",
      );
      const watchers = [watchdog, ...(slowed ? [brakeFor(recording)] : [])];
      const { history } = await run({ ...order, state, watchers, slowed: slowed || undefined });
      const trace = traceOf(history, dialect);
      hasHung ||= trace.cutOff === "hang" && !options.exhaustive;
      return trace;
    },
  };
}

/** With fewer ranks, an epoch may take that many times more steps. */
export function withMostSteps(dialect: Dialect, { ranks = 1, resumeRanks = ranks }: SweepOptions): Dialect {
  return dialect.map((source) => ({ ...source, steps: source.steps * Math.ceil(ranks / resumeRanks) }));
}

/** It is held for as long as the undisturbed run trained, so that even a coarse clock that moved there moves here. */
function brakeFor({ run, trace, launch }: RecordedProgram): Brake {
  const points = pointsOf(trace);
  const startedAt = run.history.events[0]?.at ?? 0;
  const firstAt = points[0]?.at ?? startedAt;
  const trainingMs = (points.at(-1)?.at ?? startedAt) - firstAt;
  // A warm restart has less to import than the recorded run had.
  const startUpMs = launch.warm ? 0 : (firstAt - startedAt) / 2;
  const lines = Math.max(1, eventsOf(run.history, "output").length);
  return new Brake({ startUpMs, lines, heldMs: Math.max(LEAST_HELD_MS, trainingMs) });
}
