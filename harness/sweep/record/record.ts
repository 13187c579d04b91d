import { patternOf } from "../../base/names.ts";
import { eventsOf } from "../../history/events.ts";
import { type Dialect, learnDialect } from "../../history/reader/dialect.ts";
import { LINES } from "../../history/reader/reading.ts";
import { readingsOf } from "../../history/reader/readings.ts";
import { pointsOf, type Trace, traceOf } from "../../history/trace.ts";
import { expectationOf } from "../../judge/expectation.ts";
import { EMPTY_STATE } from "../media/state.ts";
import { comparisonOf } from "../options.ts";
import { firstLifeOf, type Life } from "../plan/life.ts";
import { savesOf, tellsLate } from "../plan/saves.ts";
import { pythonArgv } from "../run/command.ts";
import type { Rig } from "../run/rig.ts";
import { type LaunchOptions, type Run, runOnce } from "../run/run-once.ts";
import { Deadline } from "../run/watchdog.ts";
import type { Watcher } from "../run/watcher.ts";
import { Leftovers, savedFoldersOf } from "./elsewhere.ts";
import { requireSuccess } from "./failure.ts";
import { HandlerWatch } from "./handler-watch.ts";
import { NetworkWait } from "./network-wait.ts";
import { kindsWrittenOutside } from "./outside.ts";
import { Recorder } from "./recorder.ts";

/** One undisturbed run, with every state that it went through. */
export interface Recorded {
  run: Run;
  launch: LaunchOptions;
  dialect: Dialect;
  trace: Trace;
  life: Life;
  thinned: boolean;
  handlesSignal: boolean;
}

/** What the undisturbed runs taught about the program. */
export interface RecordedProgram extends Recorded {
  /** A run that was started as a user would start it. */
  cold: Run;
  /** A warm start was tried, and changed the numbers. */
  mustStartCold: boolean;
}

/** Runs the program twice undisturbed, recording one run, and finds how its restarts can be started. */
export async function record(rig: Rig): Promise<RecordedProgram> {
  // The libraries are imported while the cold run goes.
  const warming = rig.starters.warmUp(rig.medium);
  const leftovers = new Leftovers(rig);
  const { cold, unprobed } = await runCold(rig, leftovers);
  requireSuccess(cold, rig);

  const warm = await warming;
  // A library may not survive the fork, and then hangs as often as it fails.
  const deadline = warm ? [new Deadline(10 * cold.seconds + 30)] : [];
  const elsewhere = await savedFoldersOf(rig, cold, leftovers, { warm, unprobed });
  let recorded = await recordOnce(rig, { warm, unprobed, elsewhere }, deadline);
  let mustStartCold = false;
  const agreement = (other: Recorded) => (other.run.end.code === 0 ? agreementOf(rig, other, cold) : -1);
  if (recorded.launch.warm && agreement(recorded) < 1) {
    const again = await recordOnce(rig, { unprobed, elsewhere });
    mustStartCold = agreement(again) > agreement(recorded);
    if (mustStartCold) recorded = again;
  }
  requireSuccess(recorded.run, rig);
  if (recorded.launch.warm) await rig.starters.warmFurther();

  return { ...(await onTerminalIfHeldBack(rig, recorded)), cold, mustStartCold };
}

/** If the probe fails, or the program fails under it, the sweep goes on without it. */
async function runCold(rig: Rig, leftovers: Leftovers): Promise<{ cold: Run; unprobed?: boolean }> {
  const run = (launch: LaunchOptions) =>
    runOnce(rig, { purpose: "undisturbed", state: EMPTY_STATE, launch, watchers: [leftovers, new NetworkWait()] });
  const cold = await run({ untraced: true });
  const probes = eventsOf(cold.history, "probe");
  if (probes.some(({ failure }) => failure)) return { cold, unprobed: true };
  if (cold.end.code === 0 || probes.length === 0 || eventsOf(cold.history, "cut-off").length > 0) return { cold };
  return { cold: await run({ untraced: true, unprobed: true }), unprobed: true };
}

/** Records again on a terminal if the program seems to hold its output back, and keeps whichever places the saves better. */
export async function onTerminalIfHeldBack(rig: Rig, recorded: Recorded): Promise<Recorded> {
  if (!mayHoldOutputBack(rig, recorded)) return recorded;
  const { unprobed, elsewhere } = recorded.launch;
  const onTerminal = await recordOnce(rig, { terminal: true, unprobed, elsewhere });
  const moments = ({ life }: Recorded) => new Set(life.changes.map(({ reached }) => reached)).size;
  return onTerminal.run.end.code === 0 && moments(onTerminal) > moments(recorded) ? onTerminal : recorded;
}

export async function recordOnce(rig: Rig, given: LaunchOptions, watchers: Watcher[] = []): Promise<Recorded> {
  const recorder = new Recorder(rig.medium.store, EMPTY_STATE, rig.starters.traces);
  const handlers = new HandlerWatch(rig.options.signal);
  const run = await runOnce(rig, {
    purpose: "recorded",
    state: EMPTY_STATE,
    launch: given,
    watchers: [recorder, handlers, ...watchers],
    isReference: true,
  });
  const readings = readingsOf(run.history);
  const dialect = learnDialect(readings);
  const trace = traceOf(run.history, dialect, 1, readings);
  const metricFiles = eventsOf(run.history, "metric-row").map(({ file }) => file);
  const life = firstLifeOf(recorder.changes, pointsOf(trace), metricFiles);
  const launch = { ...given, outside: kindsWrittenOutside(run, rig), setUp: setUpFilesOf(life) };
  return { run, launch, dialect, trace, life, thinned: recorder.thinned, handlesSignal: handlers.hasSeenOne };
}

/** The files that were written before the first step, and never again. */
function setUpFilesOf(life: Life): string[] {
  const early = life.changes.filter(({ reached }) => reached < 0).flatMap(({ paths }) => paths);
  const later = new Set(
    life.changes.filter(({ reached }) => reached >= 0).flatMap(({ paths }) => paths.map(patternOf)),
  );
  const isUnplaced = later.size === 0 || tellsLate(savesOf(life, "all"));
  const { state = EMPTY_STATE } = life.changes.at(-1) ?? {};
  return isUnplaced
    ? []
    : [...new Set(early)].filter((path) => state.get(path)?.type === "file" && !later.has(patternOf(path)));
}

/** 1 if the two runs agree on something that was learned, or on everything, and otherwise 0. */
function agreementOf({ options }: Rig, { dialect, trace }: Recorded, cold: Run): number {
  const second = traceOf(cold.history, dialect);
  const { traits } = expectationOf({
    dialect,
    reference: trace,
    second,
    restarts: [],
    comparison: comparisonOf(options),
  });
  const compared = [...traits.values()].filter(({ leftOut }) => !leftOut);
  const artifactsAgree = [...trace.artifacts].every(
    ([path, { digest }]) => second.artifacts.get(path)?.digest === digest,
  );
  const valuesAgree =
    compared.every(({ isSeeded }) => isSeeded) || compared.some(({ isSeeded, isLearned }) => isSeeded && isLearned);
  return Number(valuesAgree && artifactsAgree);
}

/** Python is told not to. Another program gives itself away by saves that all come before its first step or after its last. */
function mayHoldOutputBack({ options }: Rig, { dialect, life, trace }: Recorded): boolean {
  if (pythonArgv(options.command) || dialect[0]?.source !== LINES || life.changes.length === 0) return false;
  const last = pointsOf(trace).length - 1;
  const isMidRun = life.changes.some(({ reached }) => reached >= 0 && reached < last);
  return last > 0 && (!isMidRun || tellsLate(savesOf(life, "all")));
}
