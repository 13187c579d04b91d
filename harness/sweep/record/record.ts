import { patternOf } from "../../base/names.ts";
import { eventsOf } from "../../history/events.ts";
import { type Dialect, learnDialect } from "../../history/reader/dialect.ts";
import { LINES } from "../../history/reader/reading.ts";
import { readingsOf } from "../../history/reader/readings.ts";
import { pointsOf, type Trace, traceOf } from "../../history/trace.ts";
import { expectationOf } from "../../judge/expectation.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import type { Places } from "../media/media.ts";
import { EMPTY_STATE } from "../media/state.ts";
import { comparisonOf } from "../options.ts";
import { firstLifeOf, type Life } from "../plan/life.ts";
import { savesOf, tellsLate } from "../plan/saves.ts";
import type { LaunchOptions, Run, RunProgram } from "../run/order.ts";
import { warmStartOf } from "../run/warm-start.ts";
import { Deadline } from "../run/watchdog.ts";
import type { Watcher } from "../run/watcher.ts";
import { Leftovers, savedFoldersOf } from "./elsewhere.ts";
import { requireSuccess } from "./failure.ts";
import { HandlerWatch } from "./handler-watch.ts";
import { NetworkWait } from "./network-wait.ts";
import { kindsWrittenOutside } from "./outside.ts";
import { Recorder } from "./recorder.ts";

export interface RecordInput {
  options: SweepOptions;
  places: Places;
  run: RunProgram;
}

interface Starts {
  /** Imports the program's libraries, and says whether runs can be forked from there. */
  warmUp(): Promise<boolean>;
  /** The `gpus` of a program whose run ended so. */
  gpusFor(end: Run["end"]): Promise<LaunchOptions["gpus"]>;
}

/** One undisturbed run, with every state that it went through. */
export interface Recorded {
  run: Run;
  /** How later runs are to be started. */
  launch: LaunchOptions;
  dialect: Dialect;
  trace: Trace;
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
  mustStartCold: boolean;
}

/**
 * Runs the program twice undisturbed, and finds how its restarts can be started. The run that is recorded is a cold one,
 * since forks of one interpreter share its hash seed, which a real restart does not.
 */
export async function record(input: RecordInput & Starts): Promise<RecordedProgram> {
  // The libraries are imported while the cold run goes.
  const warming = input.warmUp();
  // CUDA does not survive a fork.
  const mayFork = async ({ end }: Run) => !(await input.gpusFor(end)) && warming;
  const recorded = await recordCold(input, mayFork);
  const { seconds, end } = recorded.run;
  const gpus = await input.gpusFor(end);
  const again = (warm: boolean) => {
    // A library may not survive the fork, and then hangs as often as it fails.
    const watchers = [warm ? new Deadline(10 * seconds + 30) : new NetworkWait()];
    const launch = { ...recorded.launch, warm, untraced: true };
    return input.run({ purpose: "undisturbed", state: EMPTY_STATE, launch, watchers, isUndisturbed: true });
  };
  const agree = (one: Run, other: Run) => doAgree(recorded.dialect, one, other, input.options);
  const fork = !gpus && !recorded.launch.terminal && (await warming) ? await again(true) : undefined;
  // Forks of an unseeded program differ from each other too. If they agree, they share what a real start draws anew.
  const warm =
    fork?.end.code === 0 &&
    (agree(recorded.run, fork) || (await again(true).then((twin) => twin.end.code === 0 && !agree(fork, twin))));
  const second = warm ? fork : await again(false);
  requireSuccess(second, input);
  const coldSeconds = warm ? seconds : second.seconds;
  return {
    ...recorded,
    launch: { ...recorded.launch, warm, gpus },
    second,
    coldSeconds,
    mustStartCold: !!fork && !warm,
  };
}

/** Records the program, and does so again if it turns out to save elsewhere or to hold its output back. */
export async function recordCold(input: RecordInput, mayFork = async (_first: Run) => false): Promise<Recorded> {
  const leftovers = new Leftovers(input.places);
  const first = await recordFirst(input, leftovers);
  const { unprobed } = first.launch;
  const elsewhere = await savedFoldersOf(input, first.run, leftovers, async () => ({
    unprobed,
    warm: await mayFork(first.run),
  }));
  let recorded = elsewhere ? await recordOnce(input, { unprobed, elsewhere }) : first;
  requireSuccess(recorded.run, input);
  if (mayHoldOutputBack(input.options, recorded)) {
    const onTerminal = await recordOnce(input, { terminal: true, unprobed, elsewhere });
    const moments = ({ life }: Recorded) => new Set(life.changes.map(({ reached }) => reached)).size;
    if (onTerminal.run.end.code === 0 && moments(onTerminal) > moments(recorded)) recorded = onTerminal;
  }
  return { ...recorded, probeFailure: first.probeFailure };
}

/** The probe is dropped only if it fails twice, or the program does under it, and the program succeeds without it. */
async function recordFirst(input: RecordInput, leftovers: Leftovers): Promise<Recorded> {
  const attempt = (launch: LaunchOptions) => recordOnce(input, launch, [leftovers]);
  const mayBeTheProbe = ({ run, trace }: Recorded) =>
    trace.inside.probeFailure || (run.end.code !== 0 && eventsOf(run.history, "probe").length > 0);
  let recorded = await attempt({});
  if (
    !recorded.trace.cutOff &&
    (mayBeTheProbe(recorded) || (recorded.run.end.code !== 0 && recorded.run.end.markers?.length))
  ) {
    const bare = { launch: { untraced: true, unprobed: true }, watchers: [new NetworkWait()], isUndisturbed: true };
    requireSuccess(await input.run({ ...bare, purpose: "undisturbed", state: EMPTY_STATE }), input);
    recorded = await attempt({});
    if (mayBeTheProbe(recorded))
      recorded = { ...(await attempt({ unprobed: true })), probeFailure: recorded.trace.inside.probeFailure };
  }
  requireSuccess(recorded.run, input);
  return recorded;
}

async function recordOnce(input: RecordInput, given: LaunchOptions, others: Watcher[] = []): Promise<Recorded> {
  const recorder = new Recorder(EMPTY_STATE);
  const handlers = new HandlerWatch(input.options.signal);
  const watchers = [recorder, handlers, new NetworkWait(), ...others];
  const run = await input.run({ purpose: "recorded", state: EMPTY_STATE, launch: given, watchers, isReference: true });
  const readings = readingsOf(run.history);
  const dialect = learnDialect(readings);
  const trace = traceOf(run.history, dialect, 1, readings);
  const metricFiles = eventsOf(run.history, "metric-row").map(({ file }) => file);
  const life = firstLifeOf(recorder.changes, pointsOf(trace), metricFiles);
  const launch = { ...given, outside: kindsWrittenOutside(run, input.places), setUp: setUpFilesOf(life) };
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
function mayHoldOutputBack({ command }: SweepOptions, { dialect, life, trace }: Recorded): boolean {
  if (warmStartOf(command) || dialect[0]?.source !== LINES || life.changes.length === 0) return false;
  const last = pointsOf(trace).length - 1;
  const isMidRun = life.changes.some(({ reached }) => reached >= 0 && reached < last);
  return last > 0 && (!isMidRun || tellsLate(savesOf(life, "all")));
}
