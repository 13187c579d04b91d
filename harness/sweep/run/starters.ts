import { existsSync, realpathSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { InputError, SetupError } from "../../base/errors.ts";
import { findProgram } from "../../hosts/find-program.ts";
import { runTool } from "../../hosts/process.ts";
import { type Runner, startRunner } from "../../hosts/runner.ts";
import { SaveReader } from "../../hosts/save-reader.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import { withoutAws } from "../../storage/s3-layer/environment.ts";
import { pythonArgv } from "./command.ts";
import { toWarm, type WarmStart, warmStartOf } from "./warm-start.ts";

/** The processes that start the program, cold or warm, and the GPUs that they hand out. */
export class Starters {
  #warm?: Promise<Runner | undefined>;
  readonly #freeGpus: string[];

  private constructor(
    private readonly options: SweepOptions,
    readonly cold: Runner,
    readonly gpus: readonly string[],
    /** Where a warm run lists the libraries that it imported. */
    readonly listing: string,
    readonly saves: SaveReader,
  ) {
    this.#freeGpus = [...gpus];
  }

  static async open(options: SweepOptions, scratch: string): Promise<Starters> {
    if (!existsSync(options.cwd)) throw new InputError(`The working folder ${options.cwd} does not exist.`);
    const python = warmStartIn(options, options.command)?.python ?? findProgram("python3");
    if (!python) throw new SetupError("The sweep's supervisor needs python3, 3.9 or later, on PATH.");
    const cold = await startRunner(python, { cwd: options.cwd, env: environmentOf(options) });
    return new Starters(
      options,
      cold,
      await findGpus(),
      join(scratch, "libraries.json"),
      new SaveReader(python, environmentOf(options)),
    );
  }

  get traces(): boolean {
    return this.cold.traces && !this.options.sample;
  }

  /** Begins to import the script's libraries. Says whether runs can then be forked from there. */
  async warmUp(): Promise<boolean> {
    const { command, cwd, cold, sagemaker } = this.options;
    const start = warmStartIn(this.options, command);
    // CUDA does not survive a fork, and libraries read SageMaker's variables as they are imported.
    if (!start || cold || sagemaker || this.gpus.length > 0 || process.platform !== "linux") return false;
    const [script = ""] = start.program;
    if (script !== "-m" && !existsSync(resolve(cwd, script))) return false;
    // fsspec reads this as it is imported, and would keep the user's endpoint for every run.
    const { FSSPEC_S3_ENDPOINT_URL: _, ...env } = environmentOf(this.options);
    this.#warm ??= startRunner(start.python, { cwd, env, toWarm: toWarm(start) }).catch(() => undefined);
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

  /** A launcher of several processes is left all the GPUs, and runs alone. */
  takeGpu(): { env: Record<string, string>; release(): void } {
    const gpu = pythonArgv(this.options.command) ? this.#freeGpus.shift() : undefined;
    return {
      env: gpu ? { CUDA_VISIBLE_DEVICES: gpu } : {},
      release: () => void (gpu && this.#freeGpus.push(gpu)),
    };
  }

  async close(): Promise<void> {
    await Promise.all([this.cold.close(), this.#warm?.then((warm) => warm?.close())]);
  }
}

const warmStartIn = (options: SweepOptions, command: string[]) => warmStartOf(command, environmentOf(options).PATH);

export function environmentOf({ env, sealed }: SweepOptions): NodeJS.ProcessEnv {
  // Idle threads sleep instead of spinning, which changes no number. Bars draw every step.
  const defaults = { OMP_WAIT_POLICY: "PASSIVE", KMP_BLOCKTIME: "0", TQDM_MININTERVAL: "0", TQDM_MINITERS: "1" };
  const all = {
    ...defaults,
    ...process.env,
    PYTHONUNBUFFERED: "1",
    WANDB_MODE: "offline",
    WANDB_ERROR_REPORTING: "false",
    ...env,
  };
  return sealed ? withoutAws(all) : all;
}

async function findGpus(): Promise<string[]> {
  const tool = findProgram("nvidia-smi");
  if (!tool) return [];
  const listAll = async () =>
    (await runTool([tool, "--query-gpu=index", "--format=csv,noheader"]).catch(() => "")).split("\n");
  const all = process.env.CUDA_VISIBLE_DEVICES?.split(",") ?? (await listAll());
  return all.map((device) => device.trim()).filter((device) => device && device !== "-1");
}
