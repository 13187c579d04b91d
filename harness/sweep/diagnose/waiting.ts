// The line at which the other ranks wait for one that has died.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { PROBE_FOLDER } from "../../hosts/probe.ts";
import { signalIfAlive } from "../../hosts/process-table.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import { isUnder } from "../media/listing.ts";
import type { State } from "../media/state.ts";
import { watchdog } from "../run/watchdog.ts";
import type { Watcher } from "../run/watcher.ts";
import { RankKiller } from "../strikes/rank-killer.ts";
import type { RankDeath } from "../strikes/strike.ts";
import type { Stepping } from "./runs.ts";

/** Enough for the others to get to where they wait, beside the steps that they may still make. */
const SETTLING_MS = 500;

export async function whereRanksWait({ run, places, options, recording }: Stepping, state: State, death: RankDeath) {
  const { dialect, coldSeconds, launch, steps } = recording;
  const folder = scratchFolder("stacks", places.exchange);
  const killer = new RankKiller(death, { dialect, metrics: options.metrics });
  const trainingMs = (steps.times.at(-1) ?? 0) - (steps.times[0] ?? 0);
  let killedAt = Infinity;
  let hasAsked = false;
  const asksForStacks: Watcher = {
    tickMs: 200,
    async onTick(live) {
      if (hasAsked) return live.stop("Its ranks have said where they wait.");
      if (killer.killed) killedAt = Math.min(killedAt, Date.now());
      hasAsked = Date.now() > killedAt + trainingMs + SETTLING_MS;
      if (hasAsked) for (const pid of killer.ranks) signalIfAlive(pid, "SIGVTALRM");
    },
  };
  const watchers = [killer, asksForStacks, watchdog(dialect, options, coldSeconds)];
  await run({
    purpose: "stacks",
    state,
    launch: { ...launch, warm: false },
    watchers,
    isSignalled: true,
    stacksIn: folder,
  });
  // As Python's faulthandler writes them, the innermost frame first.
  const frames = readdirSync(folder).flatMap((name) => [
    ...readFileSync(join(folder, name), "utf8").matchAll(/File "(.*)", line (\d+)/g),
  ]);
  const isOwn = (file = "") =>
    file.startsWith("/") && !/-packages\/|\/lib\/python\d/.test(file) && !isUnder(file, PROBE_FOLDER);
  const [, file, line] = frames.find(([, each]) => isOwn(each)) ?? [];
  return file ? { file, line: Number(line) } : undefined;
}
