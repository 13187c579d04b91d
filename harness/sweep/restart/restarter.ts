import { type Trace, traceOf } from "../../history/trace.ts";
import { restartLaunchOf } from "../options.ts";
import type { Start } from "../plan/crash-point.ts";
import type { RecordedProgram } from "../record/record.ts";
import { commandFor } from "../run/command.ts";
import type { Running, RunOrder } from "../run/order.ts";
import { watchdog } from "../run/watchdog.ts";
import type { Watcher } from "../run/watcher.ts";
import { judgedPartOf } from "../strikes/judged-part.ts";
import { strikerOf } from "../strikes/striker.ts";
import { brake } from "./brake.ts";
import { Joiner, type Leader } from "./joining.ts";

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
  restart(start: Start, style: RestartStyle, extras?: RestartExtras): Promise<Trace>;
}

/** Only a restart on this machine heeds these. */
export interface RestartExtras extends Pick<RunOrder, "teaches"> {
  /** It may be stopped once it has joined another. */
  mayJoin?: boolean;
  /** Later restarts are cut from it. */
  recorder?: Watcher;
}

/** How much longer a slowed run may take. */
const SLOWDOWN = 5;

export function localRestarter(running: Running, recording: RecordedProgram, mostAtOnce: number): Restarter {
  const { run, options, places } = running;
  const { dialect, coldSeconds } = recording;
  const launch = restartLaunchOf(recording.launch, options);
  const cold = { ...launch, warm: false };
  const seconds = Math.min(recording.run.seconds, recording.second.seconds);
  // Patience is ten times this: for the training, and for two slow starts.
  const coldPatience = Math.min(coldSeconds, seconds + coldSeconds / 5);
  let hasHung = false;
  const styles = {
    usual: { purpose: "restart", launch, patience: seconds, keepsFootprint: !options.exhaustive },
    slowed: { purpose: "slowed", launch, patience: SLOWDOWN * seconds },
    cold: { purpose: "confirm", launch: cold, patience: coldPatience },
    bare: {
      purpose: "confirm",
      launch: { ...cold, untraced: true, unprobed: true, sparesCollector: !launch.unprobed },
      patience: coldPatience,
    },
  };
  const leaders = new Set<Leader>();

  /** It is held at its calls whatever the style, since those are its cues. */
  async function strikeAgain({ state, comeback }: Start, strike: NonNullable<Start["strike"]>): Promise<Trace> {
    const watchers = [
      watchdog(dialect, options, coldSeconds),
      strikerOf(strike, { dialect, metrics: options.metrics }),
    ];
    const { history } = await run({ purpose: "confirm", state, comeback, launch: cold, watchers, isSignalled: true });
    return judgedPartOf(history, dialect);
  }

  async function restart(start: Start, style: RestartStyle, extras: RestartExtras = {}): Promise<Trace> {
    const { state, comeback, strike } = start;
    if (strike) return strikeAgain(start, strike);
    const { mayJoin = false, recorder, teaches } = extras;
    const { patience, ...order } = styles[style];
    const isImpatient = () => hasHung && style === "usual";
    const command = JSON.stringify([commandFor(options, state, places.location, launch), comeback]);
    const joiner =
      style === "usual" &&
      !options.exhaustive &&
      new Joiner(leaders, { state, command, mayJoin }, { dialect, options });
    const slowed = style === "slowed" || undefined;
    const others = [joiner, recorder, slowed && brake(recording)].filter((each) => typeof each === "object");
    const watchers = [watchdog(dialect, options, patience, isImpatient), ...others];
    const { history, end } = await run({
      ...order,
      state,
      comeback,
      watchers,
      slowed,
      teaches,
      isOnlyJudged: !recorder,
    });
    const own = traceOf(history, dialect);
    hasHung ||= own.cutOff === "hang" && !options.exhaustive;
    return (joiner ? joiner.conclude(own, end) : own) ?? restart(start, style);
  }

  const jobs = Math.min(options.jobs, mostAtOnce, launch.gpus?.length ?? Infinity);
  return { jobs, seconds, canSlow: true, left: () => Infinity, restart };
}
