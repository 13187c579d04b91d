import { existsSync, realpathSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { InputError, SetupError } from "../../base/errors.ts";
import { findProgram } from "../../hosts/find-program.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import { type Runner, startRunner } from "../../hosts/runner.ts";
import { SaveReader } from "../../hosts/save-reader.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import type { Media } from "../media/media.ts";
import { schedulerOf } from "../schedulers/schedulers.ts";
import { environmentOf, environmentOfRuns } from "./environment.ts";
import { toWarm, warmStartOf } from "./warm-start.ts";

const FILES_OPEN_ANYWAY = 64;
const FILES_OPEN_FOR_A_RUN = 32;

export type Starters = ReturnType<typeof startersOf>;

const warmStartIn = (options: SweepOptions, command: string[]) => warmStartOf(command, environmentOf(options).PATH);

/** The supervisor of cold runs, and a reader of saves, both in the program's own Python if it has one. */
export async function startCold(options: SweepOptions): Promise<{ cold: Runner; saveReader: SaveReader }> {
  if (!existsSync(options.cwd)) throw new InputError(`The working folder ${options.cwd} does not exist.`);
  const python = warmStartIn(options, options.command)?.python ?? findProgram("python3");
  if (!python) throw new SetupError("The sweep's supervisor needs python3, 3.9 or later, on PATH.");
  const cold = await startRunner(python, { cwd: options.cwd, env: environmentOf(options) });
  if (mostRunsOf(cold) >= 1) return { cold, saveReader: new SaveReader(python, environmentOf(options)) };
  await cold.close();
  throw new SetupError(
    `A process may have only ${cold.mostOpenFiles} files open here, and a sweep needs ${FILES_OPEN_ANYWAY + FILES_OPEN_FOR_A_RUN}. Raise the limit, as with \`ulimit -n 1024\`.`,
  );
}

/** How many runs can have their files open at once. */
export const mostRunsOf = ({ mostOpenFiles }: Runner): number =>
  mostOpenFiles < 0 ? Infinity : Math.floor((mostOpenFiles - FILES_OPEN_ANYWAY) / FILES_OPEN_FOR_A_RUN);

/** The processes that start the program, cold or warm. */
export function startersOf(options: SweepOptions, media: Media, started: Awaited<ReturnType<typeof startCold>>) {
  const { cwd } = options;
  const first = warmStartIn(options, options.command);
  const [script = ""] = first?.program ?? [];
  /** Where a warm run lists the libraries that it imported. */
  const listing = join(media.places.exchange, "libraries.json");
  let warming: Promise<Runner | undefined> | undefined;

  /** Begins to import the script's libraries. Says whether runs can then be forked from there. */
  async function warmUp(): Promise<boolean> {
    if (!first || options.cold || schedulerOf(options).startsCold || process.platform !== "linux") return false;
    if (script !== "-m" && !existsSync(resolve(cwd, script))) return false;
    const imports = await media.forImports();
    const deniesSockets = media.places.network !== "real";
    if (!imports || (deniesSockets && !started.cold.traces)) return false;
    // fsspec reads this as it is imported, and would keep the user's endpoint for every run.
    const { FSSPEC_S3_ENDPOINT_URL: _, ...inherited } = environmentOfRuns(options);
    // Libraries make temporary folders as they are imported, and the runs must find those.
    const TMPDIR = scratchFolder("imports", media.places.scratch);
    const { view, mounts = [] } = imports.world;
    const world = { ...imports.world, deniesSockets, mounts: view && [...mounts, { source: TMPDIR, target: TMPDIR }] };
    const env = { ...inherited, ...imports.env, TMPDIR };
    warming = startRunner(first.python, { cwd, env, world, toWarm: toWarm(first) }).catch(() => undefined);
    return Boolean(await warming);
  }

  /** The warm runner, if the command is of the program that it was warmed for. `asRun` may lead into a copy of that. */
  async function warmFor(command: string[], asRun: string[], listsLibraries?: boolean) {
    const [own, start] = [command, asRun].map((each) => warmStartIn(options, each));
    const isSame = first && own && String([first.python, toWarm(first)]) === String([own.python, toWarm(own)]);
    const runner = isSame && (await warming);
    if (!runner || !start) return undefined;
    const preloadedFrom =
      script === "-m" ? realpathSync(cwd) : dirname(realpathSync(resolve(realpathSync(cwd), script)));
    const { argv, ranks } = start;
    return { runner, warm: { argv, ranks, preloadedFrom, listing: listsLibraries ? listing : undefined } };
  }

  return {
    ...started,
    isTraced: started.cold.traces && !options.sample,
    warmUp,
    warmFor,
    /** Also imports what the first warm run turned out to need. */
    warmFurther: async () => (await warming)?.learn(listing),
    close: async () => (await warming)?.close(),
  };
}
