import { realpathSync } from "node:fs";
import { delimiter } from "node:path";
import { PROBE_FOLDER, probeVariables, SPARING_COLLECTOR } from "../../hosts/probe.ts";
import type { RunRequest, TraceSettings } from "../../hosts/runner.ts";
import { RANKS_PLACEHOLDER } from "../../model/placeholders.ts";
import type { Slot } from "../media/media.ts";
import { SHARED_BYTES } from "../media/state.ts";
import { isResized } from "../options.ts";
import { commandFor, fillIn } from "./command.ts";
import { environmentOfRuns } from "./environment.ts";
import type { RunOrder } from "./order.ts";
import type { Rig } from "./rig.ts";

/** What one run has been given. */
interface RunResources {
  slot: Slot;
  output: string;
  probeFile: string;
  /** The folder for copies of the saves that it replaces. */
  superseded: string;
  gpus: Record<string, string>;
  ownPort: number;
}

/** Which supervisor is asked, and what for. */
export function requestFor(rig: Rig, order: RunOrder, resources: RunResources) {
  const { options } = rig;
  const { location, workingFolder } = rig.places;
  const { slot, ownPort } = resources;
  const { state, launch } = order;
  const ranks = String(launch.ranks ?? options.ranks ?? RANKS_PLACEHOLDER);
  const withRanks = (word: string) => word.replaceAll(RANKS_PLACEHOLDER, ranks);
  const chosen = commandFor(options, state, location, launch).map(withRanks);
  const [program = "", ...rest] = chosen;
  const command = [program, ...rest.map((word) => intoCopy(word, rig))];
  const inherited = environmentOfRuns(options);
  const own = Object.keys(options.env).flatMap((name) => {
    const value = inherited[name];
    return value === undefined ? [] : [[name, intoCopy(withRanks(fillIn(value, location)), rig)]];
  });
  const { TMPDIR, ...fixed } = slot.env;
  const env: NodeJS.ProcessEnv = {
    ...inherited,
    MASTER_PORT: String(ownPort),
    PET_MASTER_PORT: String(ownPort),
    ...(TMPDIR && { TMPDIR }),
    ...Object.fromEntries(own),
    ...(slot.world.guard && { TMPDIR }),
    // Last, since a variable of the user's must not lead the run past its layers.
    ...fixed,
    ...resources.gpus,
  };
  const probe = {
    file: resources.probeFile,
    pythonPath: env.PYTHONPATH,
    isRestart: !order.isReference,
    isOnlyJudged: order.isOnlyJudged,
    isForResizing: isResized(options),
  };
  const sparesCollector = options.probe && (launch.sparesCollector ?? !launch.unprobed);
  const request: RunRequest = {
    command,
    cwd: workingFolder,
    env: {
      ...env,
      // With no probe too, since that folder also leads Python's S3 clients to the private S3.
      PYTHONPATH: [PROBE_FOLDER, env.PYTHONPATH].filter(Boolean).join(delimiter),
      ...(options.probe && !launch.unprobed && probeVariables(probe)),
      ...(sparesCollector && SPARING_COLLECTOR),
      ...(order.stacksIn && { SPOTCHECK_STACKS: order.stacksIn }),
      ...(order.diagnosis && {
        SPOTCHECK_DIAGNOSIS: order.diagnosis.folder,
        PYTHONHASHSEED: env.PYTHONHASHSEED ?? order.diagnosis.hashSeed,
      }),
    },
    output: resources.output,
    terminal: launch.terminal,
    scheduler: { commands: [], standIns: [] },
    trace: rig.cold.traces ? traceFor(rig, order, resources) : undefined,
  };
  return rig.warmer.route(slot.amend(request), chosen, order);
}

/** Where the run works in a copy, a path into the working folder leads into that. */
function intoCopy(word: string, { options, places: { protection, workingFolder } }: Rig): string {
  if (protection.by !== "a copy" || word.includes(workingFolder) || options.cwd === "/") return word;
  const spellings = [...new Set([options.cwd, realpathSync(options.cwd)])].map((path) => path.replace(/\W/g, "\\$&"));
  const within = new RegExp(`(?<![\\w/.-])(?:${spellings.join("|")})(?![\\w.-])(?!/spotcheck-[0-9a-f]{12})`, "g");
  return word.replace(within, () => workingFolder);
}

/** What keeps the user's files, servers and secrets safe is traced whatever was asked for. */
function traceFor({ places, isTraced }: Rig, order: RunOrder, { slot, probeFile, superseded }: RunResources) {
  const { launch, keepsFootprint, watchers = [] } = order;
  const isWanted = isTraced && !launch.untraced;
  const { pauses = false, pausesFrom = 0 } = (isWanted && watchers.find((watcher) => watcher.pauses)) || {};
  const outside = launch.outside ?? {};
  return {
    folder: places.location,
    workingFolder: places.workingFolder,
    watched: Object.keys(outside),
    watchesLookUps: isWanted && Object.values(outside).includes(true),
    pauses,
    pausesFrom,
    isSaved: slot.isSaved,
    keepsFootprint: isWanted && keepsFootprint,
    sharedBytes: slot.shares ? SHARED_BYTES : undefined,
    probeFile,
    keepsSavesIn: isWanted ? superseded : undefined,
  } satisfies TraceSettings;
}
