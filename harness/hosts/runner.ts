import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { createInterface } from "node:readline";
import { SetupError } from "../base/errors.ts";
import { shippedFile } from "../base/package-files.ts";
import type { Footprint } from "../history/events.ts";
import { Tail } from "./lines.ts";
import { startProcess } from "./process.ts";
import { hasHandler, processesLabelled, signalAll, signalIfAlive } from "./process-table.ts";
import { newSocketPath } from "./reaper.ts";

/** A system call that the program is being held before. */
export interface HeldCall {
  kind: "create" | "write" | "rename" | "link" | "delete" | "output" | "batch";
  /** Inside the traced folder. */
  path: string;
  /** Set for output: the thread that prints it. */
  thread?: number;
  /** Made by another thread than a process's first. */
  background: boolean;
  /** It changes no byte that a file holds already, as an append or a rename does not. */
  keepsBytes?: boolean;
}

export type Mount =
  | { kind: "bind"; source: string; target: string; readOnly?: boolean }
  /** `source` shows through at `target`, and what is written lands in `upper`. Paths in the lists start from there. */
  | {
      kind: "overlay";
      source: string;
      target: string;
      upper: string;
      work: string;
      removed?: string[];
      emptied?: string[];
    };

/** What a traced run may not touch, where no mount keeps it away. */
export interface Guard {
  /** No file that was here may be changed. */
  folder: string;
  except: string;
  allowsNewFiles: boolean;
  /** In epoch seconds: a file that is newer is one of those new ones. */
  since: number;
  /** Nothing here may even be read. */
  hidden?: string;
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
  listsWhatItMade?: boolean;
  guard?: Guard;
  /** What is written there is not the program's doing. */
  probeFile?: string;
  /** Gets a copy of each save that the run wrote and then replaces, in a folder for each generation. */
  keepsSavesIn?: string;
  /** Put SageMaker's upload markers beside its files, whenever it lists a folder. */
  laysMarkers?: boolean;
  keepsFootprint?: boolean;
  /** Restored files of this size or more are shared with other runs. They lie under one of `privateFolders`. */
  sharedBytes?: number;
  privateFolders?: string[];
}

export interface RunRequest {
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
  mounts?: Mount[];
  /** The program prints to a terminal, which is copied to `output`. */
  terminal?: boolean;
  trace?: TraceSettings;
}

/** All but the code is known only of a traced run. Paths start from the checkpoint folder, unless it says otherwise. */
export interface RunEnd {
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
  /** The absolute paths that the guard kept it from. */
  refused?: string[];
  ports?: number[];
  footprint?: Footprint;
  /** Some process hid its calls' arguments. */
  wasDenied?: boolean;
}

export interface RunControl {
  processes(): number[];
  /** These two mean the first process. */
  signal(signal: NodeJS.Signals): void;
  handles(signal: NodeJS.Signals): boolean;
  kill(): Promise<void>;
  /** Does the work while every process of the run stands still. */
  frozen(work: () => Promise<void>): Promise<void>;
}

export interface RunHooks {
  onStart(control: RunControl): void;
  onCall(call: HeldCall): Promise<void>;
}

/** The client of python/server.py, which starts programs cold or warm, isolated and traced. */
export interface Runner {
  traces: boolean;
  /** Calls could be held, but the system lets no process read another's memory. */
  isMemoryHidden: boolean;
  isolates: boolean;
  /** Whether an overlay's upper folder hides the one beneath it. Node cannot read the attribute that says so. */
  isOpaque(folder: string): boolean;
  run(request: RunRequest, hooks: RunHooks): Promise<RunEnd>;
  learn(listing: string): Promise<void>;
  canMount(mounts: Mount[]): Promise<boolean>;
  /** Returns the function that lets go of the lock, or nothing if another process has it. It ends with this process. */
  lock(folder: string): Promise<(() => void) | undefined>;
  close(): Promise<void>;
}

const LIST_ATTRIBUTES = "import os, sys; print(os.listxattr(sys.argv[1]))";

export async function startRunner(
  python: string,
  options: { cwd: string; env: NodeJS.ProcessEnv; toWarm?: string[] },
): Promise<Runner> {
  const path = newSocketPath();
  const tail = new Tail();
  let announce: (abilities: string) => void = () => {};
  const ready = new Promise<string>((resolve) => {
    announce = resolve;
  });
  const command = [python, "-B", shippedFile("python/server.py"), path, ...(options.toWarm ?? [])];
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
  const ask = async (question: object) => {
    const socket = send(question);
    const [answer] = await once(createInterface({ input: socket }), "line");
    socket.on("error", () => {});
    return { isGranted: answer === "true", hangUp: () => void socket.destroy() };
  };
  return {
    ...JSON.parse(abilities),
    isOpaque: (folder) => execFileSync(python, ["-IS", "-c", LIST_ATTRIBUTES, folder]).includes("overlay.opaque"),
    async canMount(mounts) {
      const { isGranted, hangUp } = await ask({ tryMounts: mounts });
      hangUp();
      return isGranted;
    },
    async lock(folder) {
      const { isGranted, hangUp } = await ask({ lock: folder });
      if (!isGranted) hangUp();
      return isGranted ? hangUp : undefined;
    },
    run: (request, hooks) => follow(send(request), hooks),
    learn: async (listing) => void (await once(send({ learn: listing }).resume(), "close")),
    close: server.kill,
  };
}

async function follow(socket: Socket, hooks: RunHooks): Promise<RunEnd> {
  let supervisor: number | undefined;
  const members = () => (supervisor ? processesLabelled("none", supervisor) : []);
  const program = () => members().filter(({ pid }) => pid !== supervisor);
  const lines = createInterface({ input: socket });
  socket.on("error", () => lines.close());
  try {
    for await (const line of lines) {
      const message = JSON.parse(line);
      if (message.type === "exited") return message;
      if (message.type === "call") {
        await hooks.onCall(message);
        socket.write(".");
        continue;
      }
      supervisor = message.supervisor;
      hooks.onStart({
        processes: () => program().map(({ pid }) => pid),
        signal: (signal) => supervisor && signalIfAlive(message.pid, signal),
        handles: (signal) => hasHandler(message.pid, signal),
        kill: () => signalAll(program, "SIGKILL"),
        async frozen(work) {
          // Its own group first, since finding the rest takes as long as a quick step does.
          if (supervisor) signalIfAlive(-message.pid, "SIGSTOP");
          await signalAll(() => program().filter(({ stopped }) => !stopped), "SIGSTOP");
          await work().finally(() => {
            for (const { pid } of program()) signalIfAlive(pid, "SIGCONT");
          });
        },
      });
    }
    throw new SetupError("The process that supervised a run died. The machine may be out of memory.");
  } finally {
    await signalAll(program, "SIGKILL");
    supervisor = undefined;
    socket.destroy();
  }
}
