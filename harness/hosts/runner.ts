import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { createInterface } from "node:readline";
import { messageOf, SetupError } from "../base/errors.ts";
import { shippedFile } from "../base/package-files.ts";
import type { Footprint } from "../history/events.ts";
import { Tail } from "./lines.ts";
import { startProcess } from "./process.ts";
import { hasHandler, processesLedBy, signalAll, signalIfAlive } from "./process-table.ts";
import { newSocketPath } from "./reaper.ts";
import type { Abilities, FileWorld, ImportWorld, MountRules, Network, SchedulerCommands } from "./world.ts";

/** A system call that the program is being held before. */
export interface HeldCall {
  kind: "create" | "write" | "rename" | "link" | "delete" | "output" | "batch";
  /** Inside the traced folder. */
  path: string;
  /** The one that makes it. */
  process?: number;
  /** It would fail on a full disk. */
  needsRoom?: boolean;
  /** Made by another thread than a process's first. */
  background: boolean;
  /** It changes no byte that a file holds already, as an append or a rename does not. */
  keepsBytes?: boolean;
  /** The calls since the last held one that were let go unheld, as the answer to that one allowed. */
  skipped?: { kind: HeldCall["kind"]; path: string; keepsBytes: boolean; times: number }[];
}

export interface TraceSettings {
  /** The checkpoint folder. */
  folder: string;
  workingFolder: string;
  /** `all` is both, and the batches that the probe tells of. */
  pauses: false | "changes" | "output" | "all";
  pausesFrom: number;
  /** Absolute paths, with `#` for their digits, that are reported as `sought`. */
  watched?: string[];
  /** Looking one of those up counts as seeking it, and not only opening it. */
  watchesLookUps?: boolean;
  /** Folders elsewhere, and whether what is in them is part of the checkpoint. The deepest that holds a path decides. */
  isSaved?: Record<string, boolean>;
  /** What is written there is not the program's doing. */
  probeFile?: string;
  /** Gets a copy of each save that the run wrote and then replaces, in a folder for each generation. */
  keepsSavesIn?: string;
  /** Put SageMaker's upload markers beside its files, whenever it lists a folder. */
  laysMarkers?: boolean;
  keepsFootprint?: boolean;
  /** Restored files of this size or more are shared with other runs. */
  sharedBytes?: number;
}

export interface RunRequest extends FileWorld {
  command: string[];
  cwd: string;
  env: NodeJS.ProcessEnv;
  /** The file that both output streams are appended to. */
  output: string;
  /** Fork the warmed interpreter instead of starting `command`. `listing` receives the libraries that the run imported. */
  warm?: {
    argv: string[];
    preloadedFrom: string;
    listing?: string;
    /** How many processes a launcher will start. */
    ranks?: number;
  };
  /** Start `command`, and fork the warmed interpreter for each Python that it starts. */
  forkServer?: { listing?: string };
  /** Without it, the run has the real network. */
  network?: Network;
  scheduler: SchedulerCommands;
  /** The program prints to a terminal, which is copied to `output`. */
  terminal?: boolean;
  /** The command is process 1, as in a container. */
  isFirstProcess?: boolean;
  bucketMount?: MountRules & { uploads: string };
  trace?: TraceSettings;
}

/** All but the code is known only of a traced run. Paths start from the checkpoint folder, unless it says otherwise. */
export interface RunEnd extends Pick<HeldCall, "skipped"> {
  /** The exit code, or minus the number of the fatal signal. */
  code: number;
  reads?: string[];
  /** From the working folder. */
  workReads?: string[];
  /** How often a file in the folder was opened to write. */
  writes?: number;
  made?: string[];
  renamedTo?: string[];
  mapped?: string[];
  /** The upload markers that its listings held. */
  markers?: string[];
  /** Absolute paths that were emptied as they were opened. */
  truncated?: string[];
  /** Absolute paths outside the folder, and how often each was written anew. */
  writesElsewhere?: Record<string, number>;
  /** The watched paths that it wanted before it had written them. */
  sought?: string[];
  /** The absolute paths that it was kept from changing, and the scheduler's commands that it was kept from starting. */
  refused?: string[];
  refusedPrograms?: string[];
  /** The hosts, addresses and sockets that it was kept from. */
  unreached?: string[];
  ports?: number[];
  /** Each way in which it touched a path of its checkpoint, with the first time and the last. */
  touches?: [way: keyof Footprint, path: string, firstAt: number, lastAt: number][];
  /** The saves that it replaced, and that `keepsSavesIn` had no room for. */
  uncopied?: [path: string, size: number][];
  /** Some process hid its calls' arguments. */
  wasDenied?: boolean;
  /** Whether one that `isFirstProcess` really had the id 1. That takes namespaces. */
  hasOwnProcessIds?: boolean;
  /** The last calls that a `bucketMount` refused, in order. */
  refusedByMount?: { call: string; path: string; error: string }[];
}

export interface RunControl {
  supervisor: number;
  /** The process that the supervisor started. */
  first: number;
  processes(): number[];
  /** How often it has been kept from the network so far. */
  refusals(): number;
  /** These two mean the first process. */
  signal(signal: NodeJS.Signals): void;
  handles(signal: NodeJS.Signals): boolean;
  kill(): Promise<void>;
  /** Does the work while every process of the run stands still. */
  frozen(work: () => Promise<void>): Promise<void>;
}

export interface RunHooks {
  onStart(control: RunControl): void;
  /** Answers how many more calls of that sort need not be held, unless something is printed first. Minus an error's number fails the call. */
  onCall(call: HeldCall): Promise<number>;
  /** The program is held just before it opens a file with `.env` in its name. */
  onDotenv(path: string): void;
}

/** The client of python/supervisor/server.py, which starts programs cold or warm, isolated and traced. */
export interface Runner extends Abilities {
  /** Whether each of an overlay's upper folders hides the one beneath it. Node cannot read the attribute that says so. */
  areOpaque(folders: string[]): boolean[];
  run(request: RunRequest, hooks: RunHooks): Promise<RunEnd>;
  /** These two import more: what a run listed, and the libraries of one more script or module. */
  learn(listing: string): Promise<void>;
  preload(program: string[]): Promise<void>;
  canMake(world: FileWorld): Promise<boolean>;
  /** Returns the function that lets go of the lock, or nothing if another process has it. It ends with this process. */
  lock(folder: string): Promise<(() => void) | undefined>;
  close(): Promise<void>;
}

const ARE_OPAQUE = `import json, os, sys
is_opaque = lambda folder: os.path.isdir(folder) and "overlay.opaque" in str(os.listxattr(folder))
print(json.dumps([is_opaque(folder) for folder in json.load(sys.stdin.buffer)]))`;

const SUPERVISOR_DIED =
  "The process that supervised a run died. The machine may be out of memory or processes: lower --jobs.";

/** Throws if the line tells of a failure of the supervisor's own. */
function parsed(line: string) {
  const message = JSON.parse(line);
  if (message?.type !== "failed") return message;
  throw new SetupError(`A run could not be supervised: ${messageOf(Object.assign(new Error(), message))}`);
}

export async function startRunner(
  python: string,
  options: { cwd: string; env: NodeJS.ProcessEnv; toWarm?: string[]; world?: ImportWorld; signal?: AbortSignal },
): Promise<Runner> {
  const path = newSocketPath();
  const tail = new Tail();
  let announce: (abilities: string) => void = () => {};
  const ready = new Promise<string>((resolve) => {
    announce = resolve;
  });
  const warmed = options.toWarm ? [JSON.stringify(options.world ?? {}), ...options.toWarm] : [];
  const command = [python, "-B", shippedFile("python/supervisor/server.py"), path, ...warmed];
  const server = await startProcess(command, {
    ...options,
    onLine: (line) => (line.startsWith("READY ") ? announce(line.slice(6)) : tail.add(line)),
  });
  const abilities = await Promise.race([ready, server.exited]);
  if (typeof abilities !== "string")
    throw new SetupError(`The sweep needs Python 3.9 or later, and ${python} failed:\n${tail}`);

  const send = (message: object) => {
    const socket = connect(path);
    socket.write(`${JSON.stringify(message)}\n`);
    return socket;
  };
  const order = async (message: object) => void (await once(send(message).resume(), "close"));
  const ask = async (question: object) => {
    const socket = send(question);
    const lines = createInterface({ input: socket });
    socket.on("error", () => lines.close());
    for await (const line of lines) return { isGranted: parsed(line) === true, hangUp: () => void socket.destroy() };
    throw new SetupError(SUPERVISOR_DIED);
  };
  return {
    ...parsed(abilities),
    areOpaque: (folders) =>
      JSON.parse(String(execFileSync(python, ["-IS", "-c", ARE_OPAQUE], { input: JSON.stringify(folders) }))),
    async canMake(world) {
      const { isGranted, hangUp } = await ask({ tryWorld: world });
      hangUp();
      return isGranted;
    },
    async lock(folder) {
      const { isGranted, hangUp } = await ask({ lock: folder });
      if (!isGranted) hangUp();
      return isGranted ? hangUp : undefined;
    },
    run: (request, hooks) => follow(send(request), hooks),
    learn: (listing) => order({ learn: listing }),
    preload: (program) => order({ preload: program }),
    close: server.kill,
  };
}

async function follow(socket: Socket, hooks: RunHooks): Promise<RunEnd> {
  let supervisor: number | undefined;
  let refusals = 0;
  const members = () => (supervisor ? processesLedBy(supervisor) : []);
  const program = () => members().filter(({ pid }) => pid !== supervisor);
  const lines = createInterface({ input: socket });
  socket.on("error", () => lines.close());
  try {
    for await (const line of lines) {
      const message = parsed(line);
      if (message.type === "exited") return message;
      if (message.type === "refused") {
        refusals = message.times;
        continue;
      }
      if (message.type === "call") {
        if (message.kind === "dotenv") hooks.onDotenv(message.path);
        socket.write(`${message.kind === "dotenv" ? 0 : await hooks.onCall(message)}\n`);
        continue;
      }
      supervisor = message.supervisor;
      hooks.onStart({
        supervisor: message.supervisor,
        first: message.pid,
        refusals: () => refusals,
        processes: () => program().map(({ pid }) => pid),
        signal: (signal) => supervisor && signalIfAlive(message.pid, signal),
        handles: (signal) => hasHandler(message.pid, signal),
        kill: () => signalAll(program, "SIGKILL"),
        async frozen(work) {
          // Its own group first, since finding the rest takes as long as a quick step does.
          if (supervisor) signalIfAlive(-message.pid, "SIGSTOP");
          const told = new Set<number>();
          const moving = () => {
            // One that is blocked stops as soon as it could go on, and may be waiting for one that has stopped.
            const found = program().filter(({ pid, stopped, blocked }) => !stopped && !(blocked && told.has(pid)));
            for (const { pid } of found) told.add(pid);
            return found;
          };
          await signalAll(moving, "SIGSTOP");
          await work().finally(() => {
            for (const { pid } of program()) signalIfAlive(pid, "SIGCONT");
          });
        },
      });
    }
    throw new SetupError(SUPERVISOR_DIED);
  } finally {
    await signalAll(program, "SIGKILL");
    supervisor = undefined;
    socket.destroy();
  }
}
