import { realpathSync } from "node:fs";
import { delimiter } from "node:path";
import { PROBE_FOLDER, probeVariables } from "../../hosts/probe.ts";
import type { Runner, RunRequest, TraceSettings } from "../../hosts/runner.ts";
import { RANKS_PLACEHOLDER } from "../../model/placeholders.ts";
import { SHARED_BYTES } from "../media/state.ts";
import { isResized } from "../options.ts";
import { commandFor, fillIn } from "./command.ts";
import type { Rig } from "./rig.ts";
import type { RunOrder, RunResources } from "./run-once.ts";
import { environmentOfRuns } from "./starters.ts";

/** What the supervisor is asked for, and which supervisor that is. */
export async function requestFor(
  rig: Rig,
  order: RunOrder,
  resources: RunResources,
): Promise<{ runner: Runner; request: RunRequest }> {
  const { options, medium, starters, scheduler } = rig;
  const { state, launch } = order;
  const ranks = String(launch.ranks ?? options.ranks ?? RANKS_PLACEHOLDER);
  const withRanks = (word: string) => word.replaceAll(RANKS_PLACEHOLDER, ranks);
  const chosen = commandFor(options, state, medium.location, launch.setUp).map(withRanks);
  const [program = "", ...rest] = chosen;
  const command = [program, ...rest.map((word) => intoCopy(word, rig))];
  const warm = launch.warm ? await starters.warmFor(chosen, command) : undefined;
  const inherited = environmentOfRuns(options);
  const own = Object.keys(options.env).flatMap((name) => {
    const value = inherited[name];
    return value === undefined ? [] : [[name, intoCopy(withRanks(fillIn(value, medium.location)), rig)]];
  });
  const trace = traceFor(rig, order, resources);
  const { world, network } = resources.slot;
  const { TMPDIR, ...fixed } = resources.slot.env;
  const env: NodeJS.ProcessEnv = {
    ...inherited,
    MASTER_PORT: String(resources.ownPort),
    PET_MASTER_PORT: String(resources.ownPort),
    ...(TMPDIR && { TMPDIR }),
    ...Object.fromEntries(own),
    ...(world.guard && { TMPDIR }),
    // Last, since a variable of the user's must not lead the run past its layers.
    ...fixed,
    ...resources.env,
  };
  if (scheduler.folder) env.PATH = [scheduler.folder, env.PATH].filter(Boolean).join(delimiter);
  const probe = {
    file: resources.log.probe.file,
    pythonPath: env.PYTHONPATH,
    isRestart: !order.isReference,
    isForResizing: isResized(options),
  };
  const request: RunRequest = {
    command,
    cwd: medium.workingFolder,
    env: {
      ...env,
      // With no probe too, since that folder also leads Python's S3 clients to the private S3.
      PYTHONPATH: [PROBE_FOLDER, env.PYTHONPATH].filter(Boolean).join(delimiter),
      ...(options.probe && !launch.unprobed && probeVariables(probe)),
    },
    output: resources.output,
    terminal: launch.terminal,
    ...world,
    ...(world.view && { mounts: [...(world.mounts ?? []), ...scheduler.mounts] }),
    network,
    scheduler: scheduler.commands,
    warm: warm && {
      argv: warm.argv,
      ranks: warm.ranks,
      preloadedFrom: warm.preloadedFrom,
      listing: trace?.pauses === "changes" ? starters.listing : undefined,
    },
    trace,
  };
  return { runner: warm?.runner ?? starters.cold, request };
}

/** Where the run works in a copy, a path into the working folder leads into that. */
function intoCopy(word: string, { options, medium }: Rig): string {
  if (medium.protection.by !== "a copy" || word.includes(medium.workingFolder) || options.cwd === "/") return word;
  const spellings = [...new Set([options.cwd, realpathSync(options.cwd)])].map((path) => path.replace(/\W/g, "\\$&"));
  const within = new RegExp(`(?<![\\w/.-])(?:${spellings.join("|")})(?![\\w.-])(?!/spotcheck-[0-9a-f]{12})`, "g");
  return word.replace(within, () => medium.workingFolder);
}

function traceFor(
  { medium, starters, options }: Rig,
  { launch, purpose, keepsFootprint, watchers = [] }: RunOrder,
  { slot, log, superseded }: RunResources,
): TraceSettings | undefined {
  // What keeps the user's files, servers and secrets safe is traced whatever was asked for.
  if (!starters.cold.traces) return undefined;
  const isWanted = starters.traces && !launch.untraced;
  // One run goes without them, and so shows whether they are what the program fails on.
  const laysMarkers = options.sagemaker && options.uploadMarkers && purpose !== "undisturbed";
  const { pauses = false, pausesFrom = 0 } = (isWanted && watchers.find((watcher) => watcher.pauses)) || {};
  const outside = launch.outside ?? {};
  return {
    folder: medium.location,
    workingFolder: medium.workingFolder,
    watched: Object.keys(outside),
    watchesLookUps: isWanted && Object.values(outside).includes(true),
    pauses,
    pausesFrom,
    isSaved: slot.isSaved,
    laysMarkers,
    keepsFootprint: isWanted && keepsFootprint,
    sharedBytes: slot.shares ? SHARED_BYTES : undefined,
    probeFile: log.probe.file,
    keepsSavesIn: isWanted ? superseded : undefined,
  };
}
