import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { quote, split } from "shlex";
import { after, systemClock } from "../../base/clock.ts";
import { compiledScript } from "../../base/package-files.ts";
import { retrying } from "../../base/retry.ts";
import { findProgram } from "../../hosts/find-program.ts";
import { SocketFolder } from "../../hosts/sockets.ts";
import { MPI_REMEDY } from "./failures.ts";
import { runScript, type ScriptContext } from "./script.ts";
import type { TrainingEnvironment } from "./training-environment.ts";

// On AWS, mpirun starts its daemon on the other hosts through sshd. Here each of those hosts takes that one command on
// a socket in a folder that only the job's hosts share.
const WORKER_WAIT_MS = 3_600_000;
const LEADER_HEAD_START_MS = 15_000;
const DONE = "done";

/** `cluster` is the shared folder. Where hosts lack names or a network, all ranks run on the leader. */
export async function runUnderMpi(
  command: string[],
  environment: TrainingEnvironment,
  context: ScriptContext,
  { cluster, perHost, customOptions }: { cluster: string; perHost: number; customOptions: string },
): Promise<void> {
  const { host, leader, peers, setting } = environment;
  const sockets = new SocketFolder(cluster);
  if (host !== leader) return serveLeader(socketOf(sockets, host), context);
  if (!findProgram("mpirun", context.env.PATH)) {
    throw new Error(`mpirun is not on PATH. To add it: ${MPI_REMEDY}.`);
  }

  const workers = peers.filter((peer) => peer !== leader);
  for (const worker of workers) await send(socketOf(sockets, worker), "");
  const allOnLeader = Boolean(context.env.SAGEMAKER_BASE_DIR) || !(await hasNetworkInterface());
  const slots = allOnLeader ? [`localhost:${perHost * peers.length}`] : peers.map((peer) => `${peer}:${perHost}`);
  const mpirun = [
    [
      "mpirun",
      "--host",
      slots.join(","),
      "-np",
      setting("sagemaker_mpi_num_processes") ?? String(perHost * peers.length),
    ],
    ["--allow-run-as-root", "--tag-output", "--leave-session-attached", "--bind-to", "none", "--map-by", "slot"],
    ["--mca", "plm_rsh_agent", await writeAgent(cluster, leader), "--mca", "plm_rsh_no_tree_spawn", "1"],
    ["--mca", "pml", "ob1", "--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", environment.networkInterface],

    Object.keys(environment.variables).flatMap((name) => (name.startsWith("SM_") ? ["-x", name] : [])),
    // The toolkit takes this option for itself.
    split(customOptions.replace(/--NCCL_DEBUG[ =]/, "-x NCCL_DEBUG=")),
  ].flat();
  // Hosts share the machine's cores, which a rank that spins while it waits would take from the others.
  const env = { OMPI_MCA_mpi_yield_when_idle: "1", ...context.env };
  await runScript([...mpirun, ...command], { ...context, env });
  for (const worker of workers) await send(socketOf(sockets, worker), DONE);
}

export const socketOf = (sockets: SocketFolder, host: string): string => sockets.pathOf(`${host}.sock`);

/** Waits until the worker listens. */
export async function send(path: string, message: string): Promise<void> {
  const deliver = () => once(connect(path).end(message).resume(), "close");
  await retrying(deliver, { retries: WORKER_WAIT_MS / 20, when: () => true, pauseMs: () => 20 });
}

function serveLeader(path: string, context: ScriptContext): Promise<void> {
  return new Promise((resolve, reject) => {
    const obey = async (socket: Socket) => {
      const message = await text(socket);
      if (message === DONE) resolve();
      else if (message) await runScript(["/bin/sh", "-c", message], context);
    };
    // The leader reports a failed rank, and that report should be the job's failure reason, so it gets a head start.
    const failLate = (error: unknown) => after(systemClock, LEADER_HEAD_START_MS, () => reject(error));
    createServer((socket) => obey(socket).catch(failLate))
      .on("error", reject)
      .listen(path);
  });
}

async function writeAgent(cluster: string, leader: string): Promise<string> {
  // Each daemon checks that the agent exists, so it lies where all hosts see it.
  const path = join(cluster, `${leader}-agent`);
  const command = [process.execPath, compiledScript("sagemaker/contract/mpi-agent-main.js"), cluster]
    .map(quote)
    .join(" ");
  await writeFile(path, `#!/bin/sh\nexec ${command} "$@"\n`, { mode: 0o755 });
  return path;
}

/** Open MPI 5's daemons will not talk over loopback. The routing table has a heading, then rows for the others. */
async function hasNetworkInterface(): Promise<boolean> {
  return (await readFile("/proc/net/route", "utf8")).trim().includes("\n");
}
