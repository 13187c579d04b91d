import { delimiter, dirname } from "node:path";
import { opensNodeWarning } from "../base/node-warnings.ts";
import { shippedFile } from "../base/package-files.ts";
import { imageEnvironment } from "../hosts/machine.ts";
import { freePort } from "../hosts/ports.ts";
import { type Running, startProcess } from "../hosts/process.ts";
import { scratchFolder } from "../hosts/reaper.ts";
import { removeFolder } from "../hosts/remove-folder.ts";
import type { Backend } from "../sagemaker/launcher/backend.ts";
import { isPython, NODE_WORKER, type RunWorkers } from "./workers.ts";

/** The `local` backend: one process on this machine for each worker. */
export function localWorkers(backend: Backend): RunWorkers {
  return async ({ count, code, mailbox, env, signal, onLine }) => {
    const python = isPython(code) ? await backend.python() : undefined;
    const runner = python ? [python.executable, "-m", "spotcheck"] : [process.execPath, NODE_WORKER];
    const disk = scratchFolder("workers");
    const shared = {
      ...imageEnvironment(python),
      HOME: disk,
      TMPDIR: disk,
      MASTER_ADDR: "127.0.0.1",
      MASTER_PORT: String(await freePort()),
      ...backend.storageEnvironment(),
      ...env,
      PYTHONPATH: [dirname(shippedFile("worker/spotcheck.py")), env.PYTHONPATH].filter(Boolean).join(delimiter),
      PYTHONDONTWRITEBYTECODE: "1",
      SPOTCHECK_MAILBOX: mailbox.uri,
    };
    const workers: Running[] = [];
    // A worker whose disk is full cannot write its error to the mailbox, and only prints it.
    const lastLines = new Map<number, string>();
    const killAll = () => Promise.all(workers.map((worker) => worker.kill()));
    let failure: string | undefined;
    signal.addEventListener("abort", killAll);
    try {
      for (let rank = 0; rank < count; rank++) {
        const options = {
          cwd: code.folder,
          env: { ...shared, RANK: String(rank), LOCAL_RANK: String(rank) },
          onLine(line: string) {
            if (line.trim() && !opensNodeWarning(line)) lastLines.set(rank, line.trim());
            onLine(rank, line);
          },
        };
        workers.push(await startProcess([...runner, code.program], options));
      }
      signal.throwIfAborted();
      await Promise.all(
        workers.map(async (worker, rank) => {
          const status = await worker.exited;
          if (status === 0 || failure) return;
          failure = `Rank ${rank} ${status < 0 ? `was killed by signal ${-status}` : `exited with code ${status}`}.`;
          if (status > 0 && lastLines.has(rank)) failure += ` Its last line: ${lastLines.get(rank)}`;
          await killAll();
        }),
      );
      return failure;
    } finally {
      signal.removeEventListener("abort", killAll);
      await killAll();
      await removeFolder(disk);
    }
  };
}
