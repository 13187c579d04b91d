import { statSync } from "node:fs";
import { open, rm, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { pause } from "../base/clock.ts";
import { InputError, SetupError } from "../base/errors.ts";
import { mask } from "../base/secrets.ts";
import { findProgram } from "../hosts/find-program.ts";
import { freePort } from "../hosts/ports.ts";
import { runTool } from "../hosts/process.ts";
import { scratchFolder } from "../hosts/reaper.ts";
import { removeFolder } from "../hosts/remove-folder.ts";
import {
  type HeldCall,
  type RunControl,
  type RunEnd,
  type Runner,
  type RunRequest,
  startRunner,
} from "../hosts/runner.ts";
import { isExceptionLine } from "../judge/restart.ts";
import { FOLDER_PLACEHOLDER } from "../model/placeholders.ts";
import { digestArtifacts } from "./artifacts.ts";
import { commandFor, pythonArgv, secretsOf } from "./command.ts";
import type { SweepOptions } from "./options.ts";
import { requireSpace, type Snapshot, SnapshotStore } from "./snapshots.ts";
import { Workspace } from "./workspace.ts";

const TAIL_LINES = 40;
const LARGEST_OUTPUT = 64 * 2 ** 20;

/** A run in progress, as its watchers see it. */
export interface LiveRun extends RunControl {
  folder: string;
  outputSize(): number;
  /** What it has printed past this many bytes, with one character for each. */
  outputFrom(offset: number): Promise<string>;
}

/** Something that follows a run: it may hold it, copy its folder, or end it. */
export interface Watcher {
  /** Which calls to be told of, where the run is traced. */
  pauses?: "changes" | "output";
  onCall?(call: HeldCall, run: LiveRun): void | Promise<void>;
  /** Called again and again while the run lasts. */
  onTick?(run: LiveRun): void | Promise<void>;
  /** Output is not held until there is this much. */
  pausesFrom?: number;
  tickMs?: number;
  onEnd?(run: LiveRun): void;
}

export interface Ran extends RunEnd {
  /** One character for each byte, so that places in it are places in the file. */
  output: string;
  tail: string;
  seconds: number;
  artifacts: Record<string, string>;
  ownPort: number;
}

export type Start = "warm" | "cold" | "untraced";

/** The user's program, and the means to run it on any state of its checkpoint folder. */
export class Program {
  readonly store: SnapshotStore;
  readonly secrets: string[];
  #warm?: Promise<Runner | undefined>;
  #runs = 0;

  private constructor(
    readonly options: SweepOptions,
    readonly workspace: Workspace,
    private readonly scratch: string,
    private readonly cold: Runner,
    /** The GPUs that no run has just now. */
    readonly devices: string[],
    private readonly signal?: AbortSignal,
  ) {
    this.store = new SnapshotStore(scratchFolder("chunks", scratch));
    this.secrets = secretsOf(options);
  }

  static async open(options: SweepOptions, signal?: AbortSignal, root?: string): Promise<Program> {
    const [program = ""] = options.command;
    const python = pythonArgv(options.command) ? program : findProgram("python3");
    if (!python) throw new SetupError("The sweep's supervisor needs python3, 3.9 or later, on PATH.");
    const scratch = scratchFolder("sweep");
    const cold = await startRunner(python, { cwd: options.cwd, env: environmentOf(options) });
    const workspace = new Workspace(options, scratch, cold.isolates, root);
    const opened = new Program(options, workspace, scratch, cold, await findGpus(), signal);
    await workspace.open().catch((error) => opened.close().then(() => Promise.reject(error)));
    return opened;
  }

  get isTraced(): boolean {
    return this.cold.traces && !this.options.sample;
  }

  /** Begins to import the script's libraries. Says whether runs can then be forked from there. */
  async warmUp(): Promise<boolean> {
    const { command, cwd, cold, sagemaker } = this.options;
    const script = pythonArgv(command)?.[0];
    // CUDA does not survive a fork, and libraries read SageMaker's variables as they are imported.
    if (!script || cold || sagemaker || this.devices.length > 0 || process.platform !== "linux") return false;
    this.#warm ??= startRunner(command[0] as string, {
      cwd,
      env: environmentOf(this.options),
      warmScript: resolve(cwd, script),
    }).catch(() => undefined);
    return Boolean(await this.#warm);
  }

  /** Also imports what the first warm run turned out to need. */
  async warmFurther(): Promise<void> {
    await (await this.#warm)?.learn(join(this.scratch, "libraries.json"));
  }

  async run(state: Snapshot, start: Start, watchers: Watcher[] = []): Promise<Ran> {
    this.signal?.throwIfAborted();
    const { options, workspace } = this;
    const [slot, output, device] = [
      await workspace.slot(),
      join(this.scratch, `output-${++this.#runs}`),
      this.#takeDevice(),
    ];
    let stopWatching = async () => {};
    try {
      await Promise.all([this.store.restore(state, slot.folder), writeFile(output, "")]);
      const command = commandFor(options, state, workspace.folder);
      const argv = pythonArgv(command);
      const isSameScript = command[0] === options.command[0] && argv?.[0] === pythonArgv(options.command)?.[0];
      const warm = start === "warm" && isSameScript ? await this.#warm : undefined;
      const ownPort = await freePort();
      const ports = { MASTER_PORT: String(ownPort), PET_MASTER_PORT: String(ownPort) };
      const own = Object.entries(options.env).map(([name, value]) => [
        name,
        value.replaceAll(FOLDER_PLACEHOLDER, () => workspace.folder),
      ]);
      const env = {
        ...environmentOf(options),
        ...ports,
        ...slot.env,
        ...Object.fromEntries(own),
        ...(device && { CUDA_VISIBLE_DEVICES: device }),
      };
      const { pauses = false, pausesFrom = 0 } = watchers.find((watcher) => watcher.pauses) ?? {};
      const request: RunRequest = {
        ...{ command, env, output, cwd: options.cwd, mount: slot.mount },
        warm: warm && argv && { argv, listing: pauses ? join(this.scratch, "libraries.json") : undefined },
        trace:
          this.isTraced && start !== "untraced" ? { folder: workspace.folder, output, pauses, pausesFrom } : undefined,
      };

      let live!: LiveRun;
      const startedAt = Date.now();
      const end = await (warm ?? this.cold).run(request, {
        onStart: (control) => {
          live = {
            ...control,
            folder: slot.folder,
            outputSize: () => statSync(output).size,
            outputFrom: (offset) => readOutput(output, offset),
          };
          stopWatching = this.#tick(live, watchers);
        },
        async onCall(call) {
          for (const watcher of watchers) await watcher.onCall?.(call, live);
        },
      });
      const seconds = (Date.now() - startedAt) / 1000;
      await stopWatching();
      this.signal?.throwIfAborted();
      // On a full disk a run fails or loses its output, which must not be taken for its own fault.
      for (const folder of [this.scratch, dirname(slot.folder)]) requireSpace(folder, 0);
      for (const watcher of watchers) watcher.onEnd?.(live);
      const text = await readOutput(output);
      const artifacts = await digestArtifacts(options.artifacts, slot.folder, options.cwd, startedAt);
      return { ...end, seconds, ownPort, artifacts, output: text, tail: this.tailOf(text) };
    } finally {
      await stopWatching().catch(() => {});
      if (device) this.devices.push(device);
      await Promise.all([slot.release(), rm(output, { force: true })]);
    }
  }

  tailOf(output: string): string {
    const text = mask(stripVTControlCharacters(Buffer.from(output.slice(-20_000), "latin1").toString()), this.secrets);
    const lines = text.split(/[\r\n]+/).filter((line) => line.trim());
    // A launcher's closing report can be longer than the tail, and must not push out the exception that caused it.
    const exception = lines.findLastIndex(isExceptionLine);
    const pushedOut = exception >= 0 && exception < lines.length - TAIL_LINES ? [lines[exception] as string, "…"] : [];
    return [...pushedOut, ...lines.slice(-TAIL_LINES)].map((line) => line.slice(0, 400)).join("\n");
  }

  async close(): Promise<void> {
    await Promise.all([this.cold.close(), this.#warm?.then((warm) => warm?.close())]);
    await this.workspace.close();
    await removeFolder(this.scratch);
  }

  /** A launcher of several processes is left all the GPUs, and runs alone. */
  #takeDevice(): string | undefined {
    return pythonArgv(this.options.command) && this.devices.length > 0 ? this.devices.shift() : undefined;
  }

  /** Returns the function that ends the ticks. A watcher's failure kills the run, and is thrown from there. */
  #tick(run: LiveRun, watchers: Watcher[]): () => Promise<void> {
    const guard: Watcher = {
      onTick: () => (this.signal?.aborted || run.outputSize() > LARGEST_OUTPUT ? run.kill() : undefined),
    };
    const over = new AbortController();
    const loops = [guard, ...watchers].map(async ({ onTick, tickMs = 250 }) => {
      while (onTick && (await pause(tickMs, over.signal))) await onTick(run);
    });
    const all = Promise.all(loops);
    all.catch(run.kill);
    return async () => {
      over.abort();
      await all;
    };
  }
}

function environmentOf({ env }: SweepOptions): NodeJS.ProcessEnv {
  // Idle threads sleep instead of spinning, which changes no number. Bars draw every step.
  const defaults = { OMP_WAIT_POLICY: "PASSIVE", KMP_BLOCKTIME: "0", TQDM_MININTERVAL: "0", TQDM_MINITERS: "1" };
  return {
    ...defaults,
    ...process.env,
    PYTHONUNBUFFERED: "1",
    WANDB_MODE: "offline",
    WANDB_ERROR_REPORTING: "false",
    ...env,
  };
}

async function readOutput(path: string, offset = 0): Promise<string> {
  const file = await open(path);
  try {
    const { size } = await file.stat();
    if (size > LARGEST_OUTPUT)
      throw new InputError(
        `A run printed more than ${LARGEST_OUTPUT / 2 ** 20} MiB. Have the program print less, or run fewer steps.`,
      );
    const { buffer, bytesRead } = await file.read(Buffer.alloc(Math.max(0, size - offset)), { position: offset });
    return buffer.toString("latin1", 0, bytesRead);
  } finally {
    await file.close();
  }
}

async function findGpus(): Promise<string[]> {
  const tool = findProgram("nvidia-smi");
  const visible = process.env.CUDA_VISIBLE_DEVICES;
  if (!tool) return [];
  const all =
    visible?.split(",") ??
    (await runTool([tool, "--query-gpu=index", "--format=csv,noheader"]).catch(() => "")).split("\n");
  return all.map((device) => device.trim()).filter((device) => device && device !== "-1");
}
