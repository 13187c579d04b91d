import { existsSync, realpathSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { InputError, SetupError } from "../../base/errors.ts";
import { findProgram } from "../../hosts/find-program.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import { type Runner, startRunner } from "../../hosts/runner.ts";
import { SaveReader } from "../../hosts/save-reader.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import type { Media } from "../media/media.ts";
import { environmentOf, environmentOfRuns } from "./environment.ts";
import { toWarm, type WarmStart, warmStartOf } from "./warm-start.ts";

const FILES_OPEN_ANYWAY = 64;
const FILES_OPEN_FOR_A_RUN = 32;

/** The processes that start the program, cold or warm. */
export class Starters {
  #warm?: Promise<Runner | undefined>;

  private constructor(
    private readonly options: SweepOptions,
    readonly cold: Runner,
    /** Where a warm run lists the libraries that it imported. */
    readonly listing: string,
    readonly saves: SaveReader,
    private readonly scratch: string,
  ) {}

  static async open(options: SweepOptions, scratch: string, exchange: string): Promise<Starters> {
    if (!existsSync(options.cwd)) throw new InputError(`The working folder ${options.cwd} does not exist.`);
    const python = warmStartIn(options, options.command)?.python ?? findProgram("python3");
    if (!python) throw new SetupError("The sweep's supervisor needs python3, 3.9 or later, on PATH.");
    const cold = await startRunner(python, { cwd: options.cwd, env: environmentOf(options) });
    const needed = FILES_OPEN_ANYWAY + FILES_OPEN_FOR_A_RUN;
    if (cold.mostOpenFiles >= 0 && cold.mostOpenFiles < needed) {
      await cold.close();
      throw new SetupError(
        `A process may have only ${cold.mostOpenFiles} files open here, and a sweep needs ${needed}. Raise the limit, as with \`ulimit -n 1024\`.`,
      );
    }
    const saves = new SaveReader(python, environmentOf(options));
    return new Starters(options, cold, join(exchange, "libraries.json"), saves, scratch);
  }

  get traces(): boolean {
    return this.cold.traces && !this.options.sample;
  }

  /** How many runs can have their files open at once. */
  get mostAtOnce(): number {
    const { mostOpenFiles } = this.cold;
    return mostOpenFiles < 0 ? Infinity : Math.floor((mostOpenFiles - FILES_OPEN_ANYWAY) / FILES_OPEN_FOR_A_RUN);
  }

  /** Begins to import the script's libraries. Says whether runs can then be forked from there. */
  async warmUp(media: Media): Promise<boolean> {
    const { command, cwd, cold } = this.options;
    const start = warmStartIn(this.options, command);
    if (!start || cold || media.scheduler.startsCold || process.platform !== "linux") return false;
    const [script = ""] = start.program;
    if (script !== "-m" && !existsSync(resolve(cwd, script))) return false;
    const imports = await media.forImports();
    const deniesSockets = media.places.network !== "real";
    if (!imports || (deniesSockets && !this.cold.traces)) return false;
    // fsspec reads this as it is imported, and would keep the user's endpoint for every run.
    const { FSSPEC_S3_ENDPOINT_URL: _, ...inherited } = environmentOfRuns(this.options);
    // Libraries make temporary folders as they are imported, and the runs must find those.
    const TMPDIR = scratchFolder("imports", this.scratch);
    const { view, mounts = [] } = imports.world;
    const world = { ...imports.world, deniesSockets, mounts: view && [...mounts, { source: TMPDIR, target: TMPDIR }] };
    const env = { ...inherited, ...imports.env, TMPDIR };
    this.#warm ??= startRunner(start.python, { cwd, env, world, toWarm: toWarm(start) }).catch(() => undefined);
    return Boolean(await this.#warm);
  }

  /** Also imports what the first warm run turned out to need. */
  async warmFurther(): Promise<void> {
    await (await this.#warm)?.learn(this.listing);
  }

  /** The warm runner, if the command is of the program that it was warmed for. `asRun` may lead into a copy of that. */
  async warmFor(
    command: string[],
    asRun: string[],
  ): Promise<(WarmStart & { runner: Runner; preloadedFrom: string }) | undefined> {
    const [first, own, start] = [this.options.command, command, asRun].map((each) => warmStartIn(this.options, each));
    const isSame = first && own && String([first.python, toWarm(first)]) === String([own.python, toWarm(own)]);
    const runner = isSame ? await this.#warm : undefined;
    if (!runner || !first || !start) return undefined;
    const [script = ""] = first.program;
    const cwd = realpathSync(this.options.cwd);
    return { ...start, runner, preloadedFrom: script === "-m" ? cwd : dirname(realpathSync(resolve(cwd, script))) };
  }

  async close(): Promise<void> {
    await Promise.all([this.cold.close(), this.#warm?.then((warm) => warm?.close())]);
  }
}

const warmStartIn = (options: SweepOptions, command: string[]) => warmStartOf(command, environmentOf(options).PATH);
