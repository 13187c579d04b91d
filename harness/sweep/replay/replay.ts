import { join } from "node:path";
import type { History } from "../../history/events.ts";
import { readHistory } from "../../history/history-file.ts";
import { type Dialect, learnDialect } from "../../history/reader/dialect.ts";
import { readingsOf } from "../../history/reader/readings.ts";
import { type Trace, traceOf } from "../../history/trace.ts";
import type { Case } from "../../judge/case.ts";
import { problemsOf } from "../../judge/inspect.ts";
import { joined } from "../../judge/job/attempts.ts";
import { judge } from "../../judge/judge.ts";
import type { Problem } from "../../judge/problem.ts";
import { comparisonOf, readOptions } from "../options.ts";
import type { Killed, Observer, Openings } from "../outcome.ts";
import { watchdog } from "../run/watchdog.ts";
import { judgedPartOf } from "../strikes/judged-part.ts";
import { strikerOf } from "../strikes/striker.ts";
import { withRigAt } from "../with-rig.ts";
import { type ReplayFile, type ReplayVersion2, readReplayFile } from "./replay-file.ts";
import { asBytes, reveal } from "./secret-slots.ts";
import { loadState } from "./stored-state.ts";
import { caseOfVersion1 } from "./version-1.ts";
import { withoutOlderProbe } from "./version-2.ts";

export interface Replayed {
  /** Version 1 kept only the words. */
  killed: Killed | string;
  run: Trace;
  problem?: Problem;
}

/** Restarts the program cold on a finding's state, and judges it as the sweep did. */
export async function replay(folder: string, openings: Openings, observer: Observer): Promise<Replayed> {
  const stored = await readReplayFile(folder);
  // A finding is carried to other machines, so what it may touch is for the one who replays it to say.
  const { network, unprotected } = readOptions({ command: stored.options.command, ...openings });
  const file = { ...stored, options: { ...stored.options, network, unprotected } };
  const evidence =
    file.version === 1
      ? caseOfVersion1(file, await restart(folder, file, [], observer))
      : await replayVersion2(folder, file, observer);
  const [inspection] = judge(evidence).inspections;
  return {
    killed: file.version === 1 ? file.crashPoint : file.killed,
    run: inspection?.run as Trace,
    // Which checkpoints are kept is judged only for a finding about that, and is then the last problem.
    problem: inspection && problemsOf(inspection).at(-1),
  };
}

async function replayVersion2(folder: string, file: ReplayVersion2, observer: Observer): Promise<Case> {
  const undisturbed = await readHistory(join(folder, file.reference));
  const dialect = learnDialect(readingsOf(undisturbed));
  const load = async (path: string) => traceOf(await readHistory(join(folder, path)), dialect);
  const repeats = await Promise.all(file.repeats.map((paths) => Promise.all(paths.map(load))));
  const origin = file.origin && joined([{ ...(await load(file.origin.history)), wasKilled: file.origin.wasKilled }]);
  const run = (file.strike ? judgedPartOf : traceOf)(await restart(folder, file, dialect, observer), dialect);
  return {
    dialect,
    comparison: comparisonOf(file.options),
    reference: withoutOlderProbe(traceOf(undisturbed, dialect), file.options),
    second: file.second ? await load(file.second) : undefined,
    resized: file.resized ? await load(file.resized) : undefined,
    beforeChange: file.beforeChange ? await load(file.beforeChange) : undefined,
    restarts: [{ kill: file.kill, runs: [run], origin }],
    repeats,
  };
}

async function restart(folder: string, file: ReplayFile, dialect: Dialect, observer: Observer): Promise<History> {
  const { options, root, referenceSeconds } = file;
  // Version 1 always gave a program its real folder.
  const { manner: launch = {}, state: notes = {}, needsRealFolder = true, strike } = file.version === 2 ? file : {};
  return withRigAt(options, { root, needsRealFolder }, observer, async ({ store, places, run }) => {
    const state = await loadState(folder, notes, store, places.scratch, (bytes) => reveal(bytes, asBytes));
    const striker = strike ? [strikerOf(strike, { dialect, metrics: options.metrics })] : [];
    const watchers = [watchdog(dialect, options, referenceSeconds), ...striker];
    return (await run({ purpose: "replay", state, launch, watchers, isSignalled: Boolean(strike) })).history;
  });
}
