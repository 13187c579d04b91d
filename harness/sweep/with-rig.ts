import { existsSync } from "node:fs";
import { mkdir, rmdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { maskError } from "../base/secrets.ts";
import { HistoryWriter } from "../history/history-file.ts";
import { adoptFolder, scratchFolder } from "../hosts/reaper.ts";
import { removeFolder } from "../hosts/remove-folder.ts";
import type { Kept } from "../hosts/set-aside.ts";
import type { SweepOptions } from "../model/verify-options.ts";
import { openMedia } from "./media/media.ts";
import { EMPTY_STATE } from "./media/state.ts";
import type { Observer } from "./outcome.ts";
import { NeedsRealFolder } from "./record/failure.ts";
import { secretsOf } from "./run/command.ts";
import type { Rig } from "./run/rig.ts";
import { runOnce } from "./run/run-once.ts";
import { startCold } from "./run/starters.ts";
import { Warmer } from "./run/warmer.ts";
import type { Watcher } from "./run/watcher.ts";
import { schedulerOf } from "./schedulers/schedulers.ts";
import { timeLimit } from "./time-limit.ts";

export interface RigSetting {
  histories?: string;
  root?: string;
  needsRealFolder?: boolean;
  /** In epoch milliseconds. */
  deadline?: number;
  onKept?(kept: Kept): void;
}

/**
 * Does the work with a rig, having first said what that cannot protect. Whatever happens, it says what was kept: by
 * default to the observer. Without a folder for the `histories`, they last as long as the rig.
 */
export async function withRig<Result>(
  options: SweepOptions,
  given: RigSetting,
  { tell, signal }: Observer,
  work: (rig: Rig) => Promise<Result>,
): Promise<Result> {
  const scratch = scratchFolder("sweep");
  const exchange = scratchFolder("exchange", scratch);
  const { timeUp, cancel } = timeLimit(given.deadline ?? Infinity);
  const starting = startCold(options, timeUp);
  const release = async () => {
    cancel();
    await (await starting.catch(() => {}))?.cold.close();
    await removeFolder(scratch);
  };
  // The media read the user's AWS settings while Python starts.
  const runner = starting.then(({ cold }) => cold);
  const opened = Promise.all([starting, openMedia(options, { ...given, scratch, exchange }, runner), runner]);
  const [started, media] = await opened.catch(async (error) => {
    await release();
    throw error;
  });
  const warmer = new Warmer(options, media, started.cold, timeUp);
  const starters = { ...started, warmer, timeUp, isTraced: started.cold.traces && !options.sample };
  const secrets = secretsOf(options);
  let runs = 0;
  const newHistory = (purpose: string) => {
    const name = `${String(++runs).padStart(3, "0")}-${purpose}`;
    return { name, writer: new HistoryWriter(join(given.histories ?? scratch, `${name}.jsonl`), secrets) };
  };
  const shared = { options, secrets, signal, newHistory, gpusInUse: new Set<object>(), isReadByKey: new Map() };
  const rig: Rig = { ...media, ...starters, ...shared, start: EMPTY_STATE, run: (order) => runOnce(rig, order) };
  const { protection } = media.places;
  if (protection.by !== "layers") tell({ is: "unprotected", protection });
  let onKept = (kept: Kept) => tell({ is: "kept", kept });
  try {
    if (media.afterLauncher) {
      // The job begins with the files that its launcher wrote.
      const keepsFiles: Watcher = { onEnd: ({ slot }) => (rig.start = slot.record()) };
      media.afterLauncher(
        await rig.run({ purpose: "launcher", state: EMPTY_STATE, launch: {}, watchers: [keepsFiles] }),
      );
    }
    const result = await work(rig);
    onKept = given.onKept ?? onKept;
    return result;
  } catch (error) {
    if (!(error instanceof NeedsRealFolder)) throw maskError(error, secrets);
  } finally {
    for (const kept of await media.close()) onKept(kept);
    await Promise.all([warmer.close(), started.saveReader.close()]);
    await release();
  }
  return withRig(options, { ...given, needsRealFolder: true }, { tell, signal }, work);
}

/** The same at the root of an earlier sweep, whose path its checkpoints may hold. */
export async function withRigAt<Result>(
  options: SweepOptions,
  given: RigSetting & { root: string },
  observer: Observer,
  work: (rig: Rig) => Promise<Result>,
): Promise<Result> {
  const { root } = given;
  const missingParents = [dirname(root), dirname(dirname(root))].filter((parent) => !existsSync(parent));
  // One that is there already belongs to another process that does the same.
  const makesRoot = root !== schedulerOf(options).root && !existsSync(root);
  const disown = makesRoot ? adoptFolder(missingParents.at(-1) ?? root) : undefined;
  await mkdir(dirname(root), { recursive: true, mode: 0o700 });
  try {
    return await withRig(options, given, observer, work);
  } finally {
    if (makesRoot) await removeFolder(root);
    for (const parent of missingParents) await rmdir(parent).catch(() => {});
    disown?.();
  }
}
