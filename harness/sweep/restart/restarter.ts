import { type Trace, traceOf } from "../../history/trace.ts";
import type { State } from "../media/state.ts";
import type { RecordedProgram } from "../record/record.ts";
import type { Running } from "../run/order.ts";
import { watchdog } from "../run/watchdog.ts";
import { brake } from "./brake.ts";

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

/** How much longer a slowed run may take. */
const SLOWDOWN = 5;

export function localRestarter({ run, options }: Running, recording: RecordedProgram, mostAtOnce: number): Restarter {
  const { dialect, coldSeconds } = recording;
  const launch = { ...recording.launch, ranks: options.resumeRanks };
  const cold = { ...launch, warm: false };
  const seconds = Math.min(recording.run.seconds, recording.second.seconds);
  // Patience is ten times this: for the training, and for two slow starts.
  const coldPatience = Math.min(coldSeconds, seconds + coldSeconds / 5);
  let hasHung = false;
  const styles = {
    usual: { purpose: "restart", launch, patience: seconds, keepsFootprint: !options.exhaustive },
    slowed: { purpose: "slowed", launch, patience: SLOWDOWN * seconds },
    cold: { purpose: "confirm", launch: cold, patience: coldPatience },
    bare: { purpose: "confirm", launch: { ...cold, untraced: true, unprobed: true }, patience: coldPatience },
  };
  return {
    jobs: Math.min(options.jobs, mostAtOnce, launch.gpus?.length ?? Infinity),
    seconds,
    canSlow: true,
    left: () => Infinity,
    async restart(state, style) {
      const { patience, ...order } = styles[style];
      const isImpatient = () => hasHung && style === "usual";
      const watchers = [watchdog(dialect, options, patience, isImpatient)];
      const slowing = style === "slowed" && { slowed: true, watchers: [...watchers, brake(recording)] };
      const { history } = await run({ ...order, state, watchers, ...slowing });
      const trace = traceOf(history, dialect);
      hasHung ||= trace.cutOff === "hang" && !options.exhaustive;
      return trace;
    },
  };
}
