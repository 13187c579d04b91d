import { join } from "node:path";
import { maskError } from "../base/secrets.ts";
import { HistoryWriter } from "../history/history-file.ts";
import { scratchFolder } from "../hosts/reaper.ts";
import { removeFolder } from "../hosts/remove-folder.ts";
import type { Kept } from "../hosts/set-aside.ts";
import type { SweepOptions } from "../model/verify-options.ts";
import { openMedia } from "./media/media.ts";
import type { Observer } from "./outcome.ts";
import { NeedsRealFolder } from "./record/failure.ts";
import { secretsOf } from "./run/command.ts";
import type { Rig } from "./run/rig.ts";
import { runOnce } from "./run/run-once.ts";
import { startCold, startersOf } from "./run/starters.ts";

/**
 * Does the work with a rig, having first said what that cannot protect. Whatever happens, it says what was kept: by
 * default to the observer. Without a folder for the `histories`, they last as long as the rig.
 */
export async function withRig<Result>(
  options: SweepOptions,
  given: { histories?: string; root?: string; needsRealFolder?: boolean; onKept?(kept: Kept): void },
  { tell, signal }: Observer,
  work: (rig: Rig) => Promise<Result>,
): Promise<Result> {
  const scratch = scratchFolder("sweep");
  const exchange = scratchFolder("exchange", scratch);
  const starting = startCold(options);
  const release = async () => {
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
  const starters = startersOf(options, media, started);
  const secrets = secretsOf(options);
  let runs = 0;
  const newHistory = (purpose: string) => {
    const name = `${String(++runs).padStart(3, "0")}-${purpose}`;
    return { name, writer: new HistoryWriter(join(given.histories ?? scratch, `${name}.jsonl`), secrets) };
  };
  const shared = { options, secrets, signal, newHistory, gpusInUse: new Set<object>(), isReadByKey: new Map() };
  const rig: Rig = { ...media, ...starters, ...shared, run: (order) => runOnce(rig, order) };
  const { protection } = media.places;
  if (protection.by !== "layers") tell({ is: "unprotected", protection });
  let onKept = (kept: Kept) => tell({ is: "kept", kept });
  try {
    const result = await work(rig);
    onKept = given.onKept ?? onKept;
    return result;
  } catch (error) {
    if (!(error instanceof NeedsRealFolder)) throw maskError(error, secrets);
  } finally {
    for (const kept of await media.close()) onKept(kept);
    await starters.close();
    await release();
  }
  return withRig(options, { ...given, needsRealFolder: true }, { tell, signal }, work);
}
