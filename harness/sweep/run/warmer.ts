import { existsSync, realpathSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { scratchFolder } from "../../hosts/reaper.ts";
import { type Runner, type RunRequest, startRunner } from "../../hosts/runner.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import type { Media } from "../media/media.ts";
import { schedulerOf } from "../schedulers/schedulers.ts";
import { environmentOf, environmentOfRuns } from "./environment.ts";
import type { RunOrder } from "./order.ts";
import { type PythonStart, PythonStarts } from "./python-starts.ts";
import { toWarm, warmStartOf } from "./warm-start.ts";

interface Server {
  key: string;
  runner: Promise<Runner | undefined>;
  /** The scripts and modules whose libraries it has been asked for. */
  programs: Set<string>;
  stop: AbortController;
}

/**
 * Keeps the interpreter that has imported the program's libraries. A command that is Python itself is forked from there.
 * Any other is run as it is, and the Pythons that it starts are forked.
 */
export class Warmer {
  readonly #direct: ReturnType<typeof warmStartOf>;
  /** Where a warm run lists the libraries that it imported. */
  readonly #listing: string;
  readonly #starts?: PythonStarts;
  readonly #servers: Server[] = [];
  readonly #mayWarm: boolean;
  #imports?: ReturnType<Media["forImports"]>;

  constructor(
    private readonly options: SweepOptions,
    private readonly media: Pick<Media, "places" | "forImports">,
    private readonly cold: Runner,
    private readonly timeUp: AbortSignal,
  ) {
    const { exchange } = media.places;
    this.#direct = this.#startOf(options.command);
    this.#listing = join(exchange, "libraries.jsonl");
    this.#mayWarm = !options.cold && !schedulerOf(options).startsCold && process.platform === "linux";
    if (this.#mayWarm && !this.#direct) this.#starts = new PythonStarts(join(exchange, "python-starts.jsonl"));
  }

  /** Begins to import the libraries of what the command is known to start. Says whether runs can then be forked. */
  async warmUp(): Promise<boolean> {
    const starts = this.#starts?.longest() ?? this.#directStarts();
    const [first] = starts;
    if (!first || !this.#mayWarm) return false;
    const key = JSON.stringify([first.python, first.env]);
    let server = this.#servers.at(-1);
    if (server?.key !== key) {
      server?.stop.abort();
      const stop = new AbortController();
      server = { key, stop, programs: new Set([String(first.program)]), runner: this.#start(first, stop.signal) };
      this.#servers.push(server);
    }
    for (const { program } of starts) {
      if (server.programs.has(String(program))) continue;
      server.programs.add(String(program));
      server.runner = afterwards(server.runner, (runner) => runner.preload(program));
    }
    return Boolean(await server.runner);
  }

  /** Also imports what a run that `teaches` turned out to need. */
  async warmFurther(): Promise<void> {
    const server = this.#servers.at(-1);
    if (server) server.runner = afterwards(server.runner, (runner) => runner.learn(this.#listing));
    await server?.runner;
  }

  /** The request as it is to be made, and of whom. `written` is its command before that was led into a copy. */
  async route(request: RunRequest, written: string[], order: RunOrder): Promise<[Runner, RunRequest]> {
    const listing = order.teaches ? this.#listing : undefined;
    const runner = order.launch.warm ? await this.#servers.at(-1)?.runner : undefined;
    if (this.#starts) {
      // A changed command may lead its Python to other libraries.
      if (runner && !order.isSignalled && !order.launch.isChanged)
        return [runner, { ...request, forkServer: { listing } }];
      return [this.cold, order.teaches ? { ...request, env: this.#starts.noting(request.env) } : request];
    }
    const [own, start] = [written, request.command].map((each) => this.#startOf(each));
    const direct = this.#direct;
    const isSame = direct && own && String([direct.python, toWarm(direct)]) === String([own.python, toWarm(own)]);
    if (!runner || !start || !isSame) return [this.cold, request];
    const [script = ""] = direct.program;
    const cwd = realpathSync(this.options.cwd);
    const preloadedFrom = script === "-m" ? cwd : dirname(realpathSync(resolve(cwd, script)));
    return [runner, { ...request, warm: { argv: start.argv, ranks: start.ranks, preloadedFrom, listing } }];
  }

  async close(): Promise<void> {
    for (const { stop } of this.#servers) stop.abort();
    await Promise.all(this.#servers.map(async ({ runner }) => (await runner)?.close()));
  }

  #startOf(command: string[]) {
    return warmStartOf(command, environmentOf(this.options).PATH);
  }

  #directStarts(): PythonStart[] {
    const direct = this.#direct;
    const [script = ""] = direct?.program ?? [];
    const isThere = script === "-m" || existsSync(resolve(this.options.cwd, script));
    return direct && isThere ? [{ python: direct.python, program: toWarm(direct), env: {} }] : [];
  }

  async #start({ python, program, env: changed }: PythonStart, stop: AbortSignal): Promise<Runner | undefined> {
    const { options, media } = this;
    this.#imports ??= media.forImports();
    const imports = await this.#imports.catch(() => undefined);
    const deniesSockets = media.places.network !== "real";
    if (!imports || (deniesSockets && !this.cold.traces)) return undefined;
    // fsspec reads this as it is imported, and would keep the user's endpoint for every run.
    const { FSSPEC_S3_ENDPOINT_URL: _, ...inherited } = { ...environmentOfRuns(options), ...changed };
    // Libraries make temporary folders as they are imported, and the runs must find those.
    const TMPDIR = scratchFolder("imports", media.places.scratch);
    const { view, mounts = [] } = imports.world;
    const world = { ...imports.world, deniesSockets, mounts: view && [...mounts, { source: TMPDIR, target: TMPDIR }] };
    const SPOTCHECK_COMPILED_STEPS = join(media.places.exchange, "compiled");
    const env = { ...inherited, ...imports.env, TMPDIR, SPOTCHECK_COMPILED_STEPS };
    const signal = AbortSignal.any([stop, this.timeUp]);
    return startRunner(python, { cwd: options.cwd, env, world, toWarm: program, signal }).catch(() => undefined);
  }
}

/** An import may end the interpreter, and runs then start cold. */
async function afterwards(started: Server["runner"], work: (runner: Runner) => Promise<void>): Server["runner"] {
  const runner = await started;
  try {
    if (runner) await work(runner);
    return runner;
  } catch {
    return undefined;
  }
}
