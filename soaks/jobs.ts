import { readdirSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { openSession } from "spotcheck";
import { CHECKOUT } from "../fixtures/checkout.ts";
import { pause } from "../harness/base/clock.ts";
import { eachSettled } from "../harness/base/concurrency.ts";
import { scratchFolder } from "../harness/hosts/reaper.ts";
import { conclude } from "./results.ts";

const AT_ONCE = 20;
/** As on AWS, a job that has ended can still be described. */
const RECORD_BYTES = 32 * 1024;

/** Runs many jobs through one cloud, and compares this process before and after. */
export default async function jobs([count = "200"]: string[]): Promise<void> {
  const session = await openSession({ evidenceDir: scratchFolder("evidence") });
  const job = session.estimator({
    entryPoint: join(CHECKOUT, "fixtures/adjustable/train.py"),
    spot: true,
    hyperparameters: { out: "/opt/ml/checkpoints", habit: "flood", megabytes: 1 },
  });
  const runJobs = async (length: number) => {
    await eachSettled(Array.from({ length }), AT_ONCE, async () => void (await job.fit()));
    return usage();
  };
  // The first jobs load code and fill the pools of connections.
  const before = await runJobs(AT_ONCE);
  const start = Date.now();
  const after = await runJobs(Number(count));
  await session.close();

  const megabytes = (bytes: number) => `${(bytes / 2 ** 20).toFixed(1)} MB`;
  console.log(
    `${count} jobs that each print 1 MB, ${AT_ONCE} at a time, took ${Math.round((Date.now() - start) / 1000)} s`,
  );
  const hasLeaked = after.memory - before.memory > Number(count) * RECORD_BYTES;
  conclude(
    `live memory: ${megabytes(before.memory)}, then ${megabytes(after.memory)}`,
    hasLeaked && "It grew by more than the jobs' records.",
  );
  conclude(
    `open files and pipes: ${before.files}, then ${after.files}`,
    after.files > before.files && "Some were left open.",
  );
  conclude(
    `idle connections: ${before.sockets}, then ${after.sockets}`,
    after.sockets > 2 * before.sockets && "They grow with the jobs.",
  );
}

async function usage(): Promise<{ memory: number; files: number; sockets: number }> {
  setFlagsFromString("--expose-gc");
  for (let pass = 0; pass < 3; pass++) await pause(2000).then(runInNewContext("() => gc()"));
  const { heapUsed, external } = process.memoryUsage();
  const targets = readdirSync("/proc/self/fd").flatMap((fd) => {
    try {
      return readlinkSync(`/proc/self/fd/${fd}`);
    } catch {
      return [];
    }
  });
  const sockets = targets.filter((target) => target.startsWith("socket:")).length;
  return { memory: heapUsed + external, files: targets.length - sockets, sockets };
}
