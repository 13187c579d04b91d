// Node 20 cannot replace itself with a program. So it stays in front of the job, and acts as if it were not there.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { hasCode, messageOf } from "../base/errors.ts";
import { asShellCode } from "./process.ts";

const PASSED = ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "XCPU"] as const;
/** How far apart two processes may get a signal that was sent to both. */
const MS_APART = 150;
const [CANNOT_RUN, NOT_FOUND] = [126, 127];

/**
 * A terminal, SLURM and `kill -- -GROUP` signal the job as well as this process, and a second signal could break off its
 * save. This shell is signalled with them, and says so. It also kills the job if this process is killed outright.
 */
const WITNESS = `${PASSED.map((name) => `trap 'echo ${name}; signalled=1' ${name}`).join("\n")}
echo ready
while :; do
  signalled=
  if read -r line; then job=$line; elif [ -z "$signalled" ]; then break; fi
done
[ -z "$job" ] || kill -KILL "$job"`;

/** Returns the job's exit code. If a signal ends the job, it ends this process too. */
export async function standInFrontOf([program = "", ...words]: string[], env: NodeJS.ProcessEnv): Promise<number> {
  const witness = spawn("/bin/sh", ["-c", WITNESS], { stdio: ["pipe", "pipe", "ignore"] });
  witness.stdin.on("error", () => {});
  const told = createInterface({ input: witness.stdout });
  // Without a shell, every signal is passed on.
  await Promise.race([once(told, "line"), once(witness, "close")]).catch(() => {});
  const witnessed = new Map<string, number>();
  told.on("line", (name) => witnessed.set(`SIG${name}`, performance.now()));

  const job = spawn(program, words, { env, stdio: "inherit" });
  witness.stdin.write(`${job.pid ?? ""}\n`);
  const passOn = async (signal: NodeJS.Signals) => {
    const at = performance.now();
    await setTimeout(MS_APART);
    if ((witnessed.get(signal) ?? -Infinity) < at - MS_APART) job.kill(signal);
  };
  for (const name of PASSED) process.on(`SIG${name}`, passOn);
  try {
    const [code, signal] = (await once(job, "exit")) as [number | null, NodeJS.Signals];
    if (code === null) process.once("exit", () => dieOf(signal));
    return code ?? asShellCode(-constants.signals[signal]);
  } catch (error) {
    console.error(`spotcheck: Cannot run ${program}: ${messageOf(error)}.`);
    return hasCode(error, "ENOENT") ? NOT_FOUND : CANNOT_RUN;
  } finally {
    witness.stdin.end("\n");
  }
}

function dieOf(signal: NodeJS.Signals): void {
  // Taking off the last listener gives the signal its default action, which Node had changed for SIGUSR1 and SIGPIPE.
  if (signal !== "SIGKILL") process.on(signal, () => {}).removeAllListeners(signal);
  process.kill(process.pid, signal);
}
