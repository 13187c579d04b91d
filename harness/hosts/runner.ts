import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { createInterface } from "node:readline";
import { SetupError } from "../base/errors.ts";
import { shippedFile } from "../base/package-files.ts";
import { Tail } from "./lines.ts";
import { startProcess } from "./process.ts";
import { processesLabelled, signalAll, signalIfAlive } from "./process-table.ts";
import { newSocketPath } from "./reaper.ts";

/** A system call that the program is being held before. */
export interface HeldCall {
  kind: "create" | "write" | "rename" | "link" | "delete" | "output";
  /** Inside the traced folder. */
  path: string;
  /** Made by another thread than a process's first. */
  background: boolean;
}

export interface RunRequest {
  command: string[];
  cwd: string;
  env: NodeJS.ProcessEnv;
  /** The file that both output streams are appended to. */
  output: string;
  /** Fork the warmed interpreter instead of starting `command`. `listing` receives the libraries that the run imported. */
  warm?: { argv: string[]; listing?: string };
  mount?: { source: string; target: string };
  /** The program prints to a terminal, which is copied to `output`. */
  terminal?: boolean;
  trace?: { folder: string; pauses: false | "changes" | "output"; pausesFrom: number };
}

export interface RunEnd {
  /** The exit code, or minus the number of the fatal signal. */
  code: number;
  /** The rest is known only of a traced run. */
  reads?: string[];
  /** How often a file in the folder was opened to write. */
  writes?: number;
  /** Absolute paths that were emptied as they were opened. */
  truncated?: string[];
  writesElsewhere?: string[];
  mapped?: string[];
  ports?: number[];
}

export interface RunControl {
  terminate(): void;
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
  isolates: boolean;
  run(request: RunRequest, hooks: RunHooks): Promise<RunEnd>;
  learn(listing: string): Promise<void>;
  close(): Promise<void>;
}

export async function startRunner(
  python: string,
  options: { cwd: string; env: NodeJS.ProcessEnv; warmScript?: string },
): Promise<Runner> {
  const path = newSocketPath();
  const tail = new Tail();
  let announce: (abilities: string) => void = () => {};
  const ready = new Promise<string>((resolve) => {
    announce = resolve;
  });
  const command = [
    python,
    "-B",
    shippedFile("python/server.py"),
    path,
    ...(options.warmScript ? [options.warmScript] : []),
  ];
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
  return {
    ...JSON.parse(abilities),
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
        terminate: () => supervisor && signalIfAlive(message.pid, "SIGTERM"),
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
