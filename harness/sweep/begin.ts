// All that a sweep knows before it plans: the undisturbed runs, and how its restarts are to be made.
import type { History } from "../history/events.ts";
import { type Trace, traceOf } from "../history/trace.ts";
import type { Settings } from "../model/settings.ts";
import type { Exploration } from "./explore.ts";
import { EMPTY_STATE, identityOf, type State } from "./media/state.ts";
import { comparisonOf, isResized, restartsOtherwise, shardOf } from "./options.ts";
import type { Observer, SweepDoubt } from "./outcome.ts";
import { shareOf } from "./plan/order.ts";
import { mayRunBesideTheRecording, type ReasonToRunAlone, reasonToRunAlone } from "./record/alone.ts";
import { runChanged } from "./record/changed.ts";
import { requireSuccess } from "./record/failure.ts";
import { type RecordedProgram, record } from "./record/record.ts";
import { localRestarter } from "./restart/restarter.ts";
import type { References } from "./restart/trials.ts";
import type { Rig } from "./run/rig.ts";
import { mostRunsOf } from "./run/starters.ts";
import { schedulerOf } from "./schedulers/schedulers.ts";

export interface Beginning
  extends Pick<Exploration, "recording" | "references" | "restarter" | "localJobs" | "trials" | "lives" | "share"> {
  whyAlone?: ReasonToRunAlone;
  /** What is already known to stop a pass. */
  gap?: SweepDoubt;
  close?(): Promise<void>;
}

export function restartingHere(rig: Rig, recording: RecordedProgram) {
  const whyAlone = reasonToRunAlone(recording, rig);
  const restarter = localRestarter(rig, recording, whyAlone ? 1 : mostRunsOf(rig.cold));
  return { whyAlone, restarter, localJobs: restarter.jobs };
}

export async function begin(rig: Rig, settings: Settings, tell: Observer["tell"]): Promise<Beginning> {
  const { options } = rig;
  tell({ is: "recording" });
  const recorded = await record(rig, mayRunBesideTheRecording(rig));
  // A warning that cannot be given is better known before the restarts.
  schedulerOf(options).noticesFor(recorded.trace);
  const { recording, changed } = options.resumeAs ? await runChanged(rig, recorded) : { recording: recorded };
  const here = restartingHere(rig, recording);
  const onSageMaker = options.on === "sagemaker" ? await import("./restart/on-sagemaker.ts") : undefined;
  const remote = await onSageMaker?.sagemakerRestarter({ ...rig, tell }, recording, settings);
  const second = traceOf(recording.second.history, recording.dialect);
  const references = await referencesOf(rig, recording, { second, changed }, remote?.run).catch(async (error) => {
    await remote?.close();
    throw error;
  });
  tell({ is: "recognised", dialect: references.dialect, reference: references.beforeChange ?? references.reference });
  // A second run that was traced as restarts are is the restart from the empty state.
  const isRestart = second.footprint && !remote && !restartsOtherwise(options) && !recording.launch.isRefusedNothing;
  const shard = shardOf(options);
  return {
    ...here,
    ...(remote && { restarter: remote, close: remote.close }),
    recording,
    references,
    trials: new Map(isRestart ? [[identityOf(EMPTY_STATE), [second]]] : []),
    lives: new Map(),
    share: { of: (points) => shareOf(points, shard), hasLaterLives: shard.index === 1, confirms: true },
  };
}

async function referencesOf(
  rig: Rig,
  { dialect, trace, launch }: RecordedProgram,
  { second, changed }: { second: Trace; changed?: [Trace, Trace] },
  runRemotely?: (state: State) => Promise<History>,
): Promise<References> {
  const { options, run } = rig;
  const comparison = comparisonOf(options);
  const local = { dialect, comparison, reference: trace, second };
  if (changed) return { dialect, comparison, reference: changed[0], second: changed[1], beforeChange: trace };
  if (isResized(options)) {
    const order = { purpose: "resized", state: EMPTY_STATE, isReference: true };
    const resized = await run({ ...order, launch: { ...launch, ranks: options.resumeRanks } });
    requireSuccess(resized, rig);
    return { ...local, resized: traceOf(resized.history, dialect) };
  }
  if (!runRemotely) return local;
  // Other hardware gives other digits, so the reference must come from there too.
  const undisturbed = async () => {
    const history = await runRemotely(EMPTY_STATE);
    requireSuccess({ history }, rig);
    return traceOf(history, dialect);
  };
  const reference = await undisturbed();
  return { dialect, comparison, reference, second: await undisturbed(), origin: trace };
}
