import { existsSync } from "node:fs";
import { mkdir, rmdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { History } from "../../history/events.ts";
import { readHistory } from "../../history/history-file.ts";
import { type Dialect, learnDialect } from "../../history/reader/dialect.ts";
import { readingsOf } from "../../history/reader/readings.ts";
import { type Trace, traceOf } from "../../history/trace.ts";
import { ML_ROOT } from "../../hosts/host.ts";
import { adoptFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import type { Evidence } from "../../judge/evidence.ts";
import { judge } from "../../judge/judge.ts";
import type { Problem } from "../../judge/problem.ts";
import { comparisonOf } from "../options.ts";
import type { Killed } from "../outcome.ts";
import { openRig } from "../run/rig.ts";
import { runOnce } from "../run/run-once.ts";
import { Watchdog } from "../run/watchdog.ts";
import { type ReplayBase, type ReplayVersion2, readReplayFile, STATE_FOLDER } from "./replay-file.ts";
import { evidenceOfVersion1 } from "./version-1.ts";

export interface Replayed {
  /** Version 1 kept only the words. */
  killed: Killed | string;
  run: Trace;
  problem?: Problem;
}

/** Restarts the program cold on a finding's state, and judges it as the sweep did. */
export async function replay(folder: string): Promise<Replayed> {
  const file = await readReplayFile(folder);
  const evidence =
    file.version === 1 ? evidenceOfVersion1(file, await restart(folder, file, [])) : await replayVersion2(folder, file);
  const [inspection] = judge(evidence).inspections;
  return {
    killed: file.version === 1 ? file.crashPoint : file.killed,
    run: inspection?.run as Trace,
    problem: inspection?.problem,
  };
}

async function replayVersion2(folder: string, file: ReplayVersion2): Promise<Evidence> {
  const undisturbed = await readHistory(join(folder, file.reference));
  const dialect = learnDialect(readingsOf(undisturbed));
  const load = async (path: string) => traceOf(await readHistory(join(folder, path)), dialect);
  const repeats = await Promise.all(file.repeats.map((paths) => Promise.all(paths.map(load))));
  const run = traceOf(await restart(folder, file, dialect, file.terminal), dialect);
  return {
    dialect,
    comparison: comparisonOf(file.options),
    reference: traceOf(undisturbed, dialect),
    second: file.second ? await load(file.second) : undefined,
    restarts: [
      { kill: file.kill, runs: [run] },
      ...repeats.map((runs) => ({ kill: { reached: -1, at: Infinity }, runs })),
    ],
  };
}

async function restart(
  folder: string,
  { options, root, referenceSeconds }: ReplayBase,
  dialect: Dialect,
  terminal?: boolean,
): Promise<History> {
  const missingParents = [dirname(root), dirname(dirname(root))].filter((parent) => !existsSync(parent));
  const disown = root === ML_ROOT ? undefined : adoptFolder(missingParents.at(-1) ?? root);
  await mkdir(dirname(root), { recursive: true, mode: 0o700 });
  const rig = await openRig(options, { root });
  try {
    const state = rig.medium.store.take(join(folder, STATE_FOLDER));
    const watchers = [new Watchdog(dialect, options.metrics, referenceSeconds)];
    return (await runOnce(rig, { purpose: "replay", state, manner: { terminal }, watchers })).history;
  } finally {
    await rig.close();
    if (root !== ML_ROOT) await removeFolder(root);
    for (const parent of missingParents) await rmdir(parent).catch(() => {});
    disown?.();
  }
}
