import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import type { Readable } from "node:stream";
import { systemClock, within } from "../base/clock.ts";
import { hasCode, LIMITS, messageOf, SetupError } from "../base/errors.ts";
import { readLines, Tail } from "./lines.ts";
import { LABEL_VARIABLE, processesLabelled, signalAll, signalIfAlive } from "./process-table.ts";
import { newProcessLabel } from "./reaper.ts";

export interface ProcessOptions {
  cwd?: string;
  /** The whole environment. By default, this process's. */
  env?: NodeJS.ProcessEnv;
  /** Kills it. Only `startProcess` and `runTool` take one. */
  signal?: AbortSignal;
  onLine?: (line: string, stream: "stdout" | "stderr", isFrame: boolean) => void;
}

/** A program together with everything that it starts. */
export interface Running {
  /** The exit code, or minus the number of the fatal signal. Settles after the last line of output. */
  exited: Promise<number>;
  /** Signals the first process only, as `docker kill` does. */
  signal(signal: NodeJS.Signals): Promise<void>;
  freeze(): Promise<void>;
  thaw(): Promise<void>;
  kill(): Promise<void>;
  /** Kills it so that its peers hear its connections close, where `kill` would not. */
  crash?(): Promise<void>;
}

export interface RunningProcess extends Running {
  pid: number;
  /** The processes that the first one started itself. */
  children(): number[];
}

/** Starts a program under the reaper's care. When its first process ends, the rest are killed. */
export async function startProcess(command: readonly string[], options: ProcessOptions = {}): Promise<RunningProcess> {
  const label = newProcessLabel();
  const env = { ...(options.env ?? process.env), [LABEL_VARIABLE]: label };
  const child = await spawned(command, { cwd: options.cwd, env, detached: true, stdio: ["ignore", "pipe", "pipe"] });
  const pid = child.pid as number;
  let over = false;
  // Once it is over, its process id may be someone else's.
  const members = () => (over ? [] : processesLabelled(label, pid));
  const exited = watch(child, options, async () => {
    await signalAll(members, "SIGKILL");
    over = true;
  });
  const { signal } = options;
  const abort = () => void signalAll(members, "SIGKILL");
  if (signal?.aborted) abort();
  signal?.addEventListener("abort", abort);
  const forget = () => signal?.removeEventListener("abort", abort);
  exited.then(forget, forget);
  return {
    pid,
    exited,
    children: () => members().flatMap((entry) => (entry.parent === pid ? [entry.pid] : [])),
    signal: async (signal) => void child.kill(signal),
    freeze: () => signalAll(() => members().filter((entry) => !entry.stopped), "SIGSTOP"),
    async thaw() {
      for (const member of members()) signalIfAlive(member.pid, "SIGCONT");
    },
    async kill() {
      await signalAll(members, "SIGKILL");
      await exited;
    },
  };
}

/** A status of `exited` as a shell or a container engine would give it. */
export const asShellCode = (status: number): number => (status < 0 ? 128 - status : status);

/**
 * For code that runs inside a host: the child keeps the host's label, and so dies with the host. With `passOn` its output
 * is the host's, and `onLine` sees standard error alone: steps that waited here to be passed on would be lost to a kill.
 */
export async function startChild(
  command: readonly string[],
  options: ProcessOptions & { passOn?: boolean },
): Promise<Pick<Running, "exited" | "signal">> {
  const { cwd, env, passOn } = options;
  const child = await spawned(command, { cwd, env, stdio: ["ignore", passOn ? "inherit" : "pipe", "pipe"] });
  if (passOn) child.stderr?.pipe(process.stderr, { end: false });
  return { exited: watch(child, options), signal: async (signal) => void child.kill(signal) };
}

/** Runs the user's command on this terminal, passes termination signals on, and returns its exit code as a shell would. */
export async function runAttached(command: readonly string[], env: NodeJS.ProcessEnv): Promise<number> {
  const child = await spawned(command, { env: { ...env, [LABEL_VARIABLE]: newProcessLabel() }, stdio: "inherit" });
  // A terminal sends Ctrl-C to both processes, and a second SIGINT would cut the command's own clean-up short.
  const passOn = (signal: NodeJS.Signals) => (signal === "SIGINT" && process.stdin.isTTY) || child.kill(signal);
  const signals = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
  for (const signal of signals) process.on(signal, passOn);
  const [code, fatal] = (await once(child, "exit")) as [number | null, NodeJS.Signals];
  for (const signal of signals) process.off(signal, passOn);
  return asShellCode(code ?? -constants.signals[fatal]);
}

/** Runs a tool to its end and returns its standard output. */
export async function runTool(command: readonly string[], options: ProcessOptions = {}): Promise<string> {
  const tail = new Tail();
  const output: string[] = [];
  const tool = await startProcess(command, {
    ...options,
    onLine(line, stream, isFrame) {
      tail.add(line);
      if (stream === "stdout") output.push(line);
      options.onLine?.(line, stream, isFrame);
    },
  });
  const code = await tool.exited;
  if (code !== 0) throw new SetupError(`${command.join(" ").slice(0, 200)} exited with ${code}:\n${tail}`);
  return output.join("\n");
}

/** Not execa: the toolkit would load it on each host of each job, at the cost that `npm run bench -- start` shows. */
async function spawned([program = "", ...args]: readonly string[], options: SpawnOptions): Promise<ChildProcess> {
  const child = spawn(program, args, options);
  await once(child, "spawn").catch((error) => {
    const isLimit = LIMITS.some(({ codes }) => hasCode(error, ...codes));
    const remedy = isLimit ? "" : ". Check that it is installed and executable.";
    throw new SetupError(`Cannot start ${program}: ${messageOf(error)}${remedy}`, { cause: error });
  });
  return child;
}

async function watch(
  child: ChildProcess,
  { onLine }: ProcessOptions,
  afterExit?: () => Promise<void>,
): Promise<number> {
  const streams = (["stdout", "stderr"] as const).filter((name) => child[name]);
  const drained = Promise.all(
    streams.map((name) => readLines(child[name] as Readable, (line, isFrame) => onLine?.(line, name, isFrame))),
  );
  const [code, signal] = (await once(child, "exit")) as [number | null, NodeJS.Signals];
  await afterExit?.();
  // A daemon that escaped could hold the pipes open for ever.
  if (!(await within(systemClock, 2000, drained))) {
    for (const name of streams) child[name]?.destroy();
    await drained;
  }
  return code ?? -constants.signals[signal];
}
