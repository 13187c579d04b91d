import { patternOf } from "../../base/names.ts";
import { eventsOf } from "../../history/events.ts";
import { type Dialect, learnDialect, refuseTooManyValues } from "../../history/reader/dialect.ts";
import { LINES } from "../../history/reader/reading.ts";
import { readingsOf } from "../../history/reader/readings.ts";
import { pointsOf, type Trace, traceOf } from "../../history/trace.ts";
import { gpuTurnsOf } from "../../hosts/gpus.ts";
import { expectationOf } from "../../judge/expectation.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import { EMPTY_STATE } from "../media/state.ts";
import { comparisonOf } from "../options.ts";
import type { Steps } from "../plan/cadence.ts";
import { type Life, placed } from "../plan/life.ts";
import { savesOf, tellsLate } from "../plan/saves.ts";
import { environmentOf } from "../run/environment.ts";
import type { LaunchOptions } from "../run/launch-options.ts";
import type { Run, Running } from "../run/order.ts";
import { warmStartOf } from "../run/warm-start.ts";
import type { Warmer } from "../run/warmer.ts";
import { deadline } from "../run/watchdog.ts";
import type { LiveRun, Watcher } from "../run/watcher.ts";
import { schedulerOf } from "../schedulers/schedulers.ts";
import { EarlyRun } from "./early-run.ts";
import { keepLeftovers, savedFoldersOf } from "./elsewhere.ts";
import { requireSuccess } from "./failure.ts";
import { NetworkWait } from "./network-wait.ts";
import { kindsWrittenOutside } from "./outside.ts";
import { Recorder } from "./recorder.ts";
import { valueLimit } from "./value-limit.ts";

/** One undisturbed run, with every state that it went through. */
export interface Recorded {
  run: Run;
  /** How later runs are to be started. */
  launch: LaunchOptions;
  dialect: Dialect;
  trace: Trace;
  steps: Steps;
  life: Life;
  thinned: boolean;
  handlesSignal: boolean;
  /** Why the probe was dropped, if it said. */
  probeFailure?: string;
}

/** What the undisturbed runs taught about the program. */
export interface RecordedProgram extends Recorded {
  /** Another run from the beginning, started as restarts are. */
  second: Run;
  /** About how long a run takes when a user starts it. */
  coldSeconds: number;
  /** A warm start was tried, and changed the numbers. */
  mustStartCold?: boolean;
}

type Warming = { warmer: Pick<Warmer, "warmUp" | "warmFurther"> };

/**
 * Runs the program twice undisturbed, and finds how its restarts can be started. The run that is recorded is a cold one,
 * since forks of one interpreter share its hash seed, which a real restart does not. With `mayOverlap`, the second run
 * need not wait for it.
 */
export async function record(input: Running & Warming, mayOverlap = false): Promise<RecordedProgram> {
  const { warmer } = input;
  let patience = Infinity;
  // It is traced as restarts are, and so is the restart from the empty state too.
  const fork = async (given: LaunchOptions, ...others: Watcher[]) => {
    // A library may not survive the fork, and then hangs as often as it fails.
    const watchers = [deadline(() => patience), valueLimit(input.options.metrics), ...others];
    const as = { purpose: "undisturbed", teaches: true, keepsFootprint: !input.options.exhaustive, isOnlyJudged: true };
    const run = await input.run({ ...as, state: EMPTY_STATE, launch: { ...given, warm: true }, watchers });
    if (run.end.code === 0) await warmer.warmFurther();
    return run;
  };
  // The libraries are imported while the cold run goes.
  const warming = warmer.warmUp();
  const early = new EarlyRun(mayOverlap && warming, (watcher) => fork({}, watcher));
  const recorded = await recordCold(input, warmer).catch(async (error) => {
    await early.cancel();
    throw error;
  });
  const { run: cold, dialect, launch } = recorded;
  patience = 10 * cold.seconds + 30;
  if (launch.unprobed || launch.elsewhere || launch.terminal || launch.isRefusedNothing) await early.cancel();
  const agree = (one: Run, other: Run) => doAgree(dialect, one, other, input.options);
  const forked = (await early.result()) ?? (!launch.terminal && (await warmer.warmUp()) && (await fork(launch)));
  if (forked && forked.end.code === 0) {
    // Forks of an unseeded program differ from each other too. If they agree, they share what a real start draws anew.
    const twin = agree(cold, forked) ? undefined : await fork(launch);
    if (!twin || (twin.end.code === 0 && !agree(forked, twin)))
      return { ...recorded, launch: { ...launch, warm: true }, second: forked, coldSeconds: cold.seconds };
  }
  const second = await runUndisturbed(input, launch, new NetworkWait());
  requireSuccess(second, input);
  return { ...recorded, second, coldSeconds: second.seconds, mustStartCold: Boolean(forked) };
}

function runUndisturbed({ run }: Running, given: LaunchOptions, watcher: Watcher): Promise<Run> {
  const launch = { ...given, untraced: true };
  return run({ purpose: "undisturbed", state: EMPTY_STATE, launch, watchers: [watcher], isUndisturbed: true });
}

/** Records the program, and does so again if it turns out to save elsewhere or to hold its output back. */
export async function recordCold(input: Running, warmer?: Warming["warmer"]): Promise<Recorded> {
  const leftovers = keepLeftovers(input.places);
  // What a shell or a launcher starts shows only as it runs.
  const warmsUp: Watcher = { tickMs: 200, onTick: () => void warmer?.warmUp().catch(() => {}) };
  const first = await recordFirst(input, [leftovers, warmsUp]);
  const { unprobed, isRefusedNothing } = first.launch;
  const learned = { unprobed, isRefusedNothing };
  const opened = first.run.end.writesElsewhere;
  const gpus = await gpuTurnsOf(opened && Object.keys(opened), environmentOf(input.options));
  const { left } = leftovers;
  const elsewhere =
    left && (await savedFoldersOf(input, first.run, left, { ...learned, warm: !gpus && (await warmer?.warmUp()) }));
  let recorded = elsewhere ? await recordOnce(input, { ...learned, elsewhere }) : first;
  requireSuccess(recorded.run, input);
  if (mayHoldOutputBack(input.options, recorded)) {
    const onTerminal = await recordOnce(input, { ...learned, terminal: true, elsewhere });
    const moments = ({ life }: Recorded) => new Set(life.changes.map(({ reached }) => reached)).size;
    if (onTerminal.run.end.code === 0 && moments(onTerminal) > moments(recorded)) recorded = onTerminal;
  }
  return { ...recorded, launch: { ...recorded.launch, gpus }, probeFailure: first.probeFailure };
}

/** The probe is dropped only if it fails twice, or the program does under it, and the program succeeds without it. */
async function recordFirst(input: Running, watchers: Watcher[]): Promise<Recorded> {
  const attempt = (launch: LaunchOptions) => recordOnce(input, launch, watchers);
  const mayBeTheProbe = ({ run, trace }: Recorded) =>
    trace.inside.probeFailure || (run.end.code !== 0 && eventsOf(run.history, "probe").length > 0);
  let recorded = await attempt({});
  // What the mount refuses is a finding, which its restarts will show. They need saves to begin from.
  if (recorded.run.end.code !== 0 && recorded.trace.refusedByMount.length > 0)
    recorded = await attempt({ isRefusedNothing: true });
  const { isRefusedNothing } = recorded.launch;
  const mayBeMarkers = recorded.run.end.code !== 0 && recorded.run.end.markers?.length;
  if (!recorded.trace.cutOff && (mayBeTheProbe(recorded) || mayBeMarkers)) {
    requireSuccess(await runUndisturbed(input, { unprobed: true, isRefusedNothing }, new NetworkWait()), input);
    recorded = await attempt({ isRefusedNothing });
    const { probeFailure } = recorded.trace.inside;
    if (mayBeTheProbe(recorded)) recorded = { ...(await attempt({ unprobed: true, isRefusedNothing })), probeFailure };
  }
  requireSuccess(recorded.run, input);
  return recorded;
}

async function recordOnce(input: Running, given: LaunchOptions, others: Watcher[] = []): Promise<Recorded> {
  const recorder = new Recorder(EMPTY_STATE);
  let handlesSignal = false;
  const look = (live: LiveRun) => {
    handlesSignal ||= live.handles(input.options.signal);
  };
  const forHandler: Watcher = {
    tickMs: 20,
    onTick: look,
    onCall(_, live) {
      look(live);
      return Infinity;
    },
    onObject: (_uri, _verb, live) => look(live),
  };
  const watchers = [recorder, forHandler, new NetworkWait(), valueLimit(input.options.metrics), ...others];
  const as = { purpose: "recorded", isReference: true, teaches: true };
  const run = await input.run({ ...as, state: EMPTY_STATE, launch: given, watchers });
  const readings = readingsOf(run.history);
  refuseTooManyValues(readings);
  const dialect = learnDialect(readings);
  const trace = traceOf(run.history, dialect, 1, readings);
  const points = pointsOf(trace);
  const steps: Steps = {
    axis: dialect[0]?.axis ?? "line",
    positions: points.map(({ position }) => position),
    times: points.map(({ at }) => at),
    arePrinted: dialect[0]?.source === LINES,
  };
  const { metricFiles } = trace.inside;
  const life = { start: EMPTY_STATE, changes: placed(recorder.changes, points.entries(), -1), metricFiles };
  const comeback = schedulerOf(input.options).comebackAfter?.(trace);
  const launch = { ...given, outside: kindsWrittenOutside(run, input.places), setUp: setUpFilesOf(life), comeback };
  return { run, launch, dialect, trace, steps, life, thinned: recorder.thinned, handlesSignal };
}

/** The files that were written before the first step, and never again. */
function setUpFilesOf(life: Life): string[] {
  const early = life.changes.flatMap(({ reached, paths }) => (reached < 0 ? paths : []));
  const later = new Set(life.changes.flatMap(({ reached, paths }) => (reached < 0 ? [] : paths.map(patternOf))));
  if (later.size === 0 || tellsLate(savesOf(life, "all"))) return [];
  const { state = EMPTY_STATE } = life.changes.at(-1) ?? {};
  return [...new Set(early)].filter((path) => state.get(path)?.type === "file" && !later.has(patternOf(path)));
}

/** Whether two runs agree on something that was learned, or on everything. */
function doAgree(dialect: Dialect, one: Run, other: Run, options: SweepOptions): boolean {
  const [reference, second] = [traceOf(one.history, dialect), traceOf(other.history, dialect)];
  const { traits } = expectationOf({ dialect, reference, second, restarts: [], comparison: comparisonOf(options) });
  const compared = [...traits.values()].filter(({ leftOut }) => !leftOut);
  const artifactsAgree = [...reference.artifacts].every(
    ([path, { digest }]) => second.artifacts.get(path)?.digest === digest,
  );
  const valuesAgree =
    compared.every(({ isSeeded }) => isSeeded) || compared.some(({ isSeeded, isLearned }) => isSeeded && isLearned);
  return valuesAgree && artifactsAgree;
}

/** Python is told not to. Another program gives itself away by saves that all come before its first step or after its last. */
function mayHoldOutputBack({ command }: SweepOptions, { steps, life }: Recorded): boolean {
  if (warmStartOf(command) || !steps.arePrinted || life.changes.length === 0) return false;
  const last = steps.positions.length - 1;
  const isMidRun = life.changes.some(({ reached }) => reached >= 0 && reached < last);
  return last > 0 && (!isMidRun || tellsLate(savesOf(life, "all")));
}
