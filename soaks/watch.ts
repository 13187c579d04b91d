import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import fc from "fast-check";
import { quote } from "shlex";
import { SPOTCHECK } from "../fixtures/checkout.ts";
import { pythonPackages } from "../fixtures/python-packages.ts";
import { commandOf, DROPPED_PARTS, reportOn, startWatched, WATCHED_JOBS } from "../fixtures/watch/jobs.ts";
import { pause } from "../harness/base/clock.ts";
import { preparePython } from "../harness/hosts/python.ts";
import { toolCache } from "../scripts/tools.ts";
import { conclude } from "./results.ts";

/** The jobs save every five steps, so these fall before, inside and after a save. */
const kill = fc.record({
  afterSteps: fc.integer({ min: 1, max: 14 }),
  thenMs: fc.integer({ min: 0, max: 45 }),
  signal: fc.constantFrom("SIGKILL" as const, "SIGKILL" as const, "SIGTERM" as const),
});

/** Kills each watched job again and again, and then restarts it with each part dropped. `slurm` needs a real SLURM. */
export default async function watch([count = "50", ...names]: string[]): Promise<void> {
  const { executable: python } = await preparePython(pythonPackages, toolCache);
  const kills = fc.sample(kill, { seed: 1, numRuns: Number(count), unbiased: true });
  for (const name of names.length > 0 ? names : WATCHED_JOBS) {
    const job = name === "slurm" ? "loop" : WATCHED_JOBS.find((each) => each === name);
    if (!job) throw new Error(`There is no job "${name}". Choose from: ${WATCHED_JOBS.join(", ")}, slurm.`);
    const folder = mkdtempSync(join(tmpdir(), "spotcheck-watch-"));
    const command = await commandOf(job, python, folder);
    const last = { afterSteps: 14 };
    if (name === "slurm") await requeueOnSlurm(command, folder, kills.length);
    else for (const each of [last, ...kills.slice(1), last]) await startWatched(command, folder, each);

    const { verdict, summary, resumes } = await reportOn(folder);
    const others = resumes.filter((each: { verdict: string }) => each.verdict !== "pass");
    const isAll = resumes.length === kills.length;
    conclude(`${name}: ${summary}`, (verdict !== "pass" || !isAll) && `In ${folder}: ${JSON.stringify(others)}`);
    for (const part of DROPPED_PARTS) {
      const { exitCode, steps, stderr } = await (name === "slurm" ? stopOnSlurm : startWatched)(
        [...command, part],
        folder,
        last,
      );
      const isStopped = exitCode === 1 && steps === 0 && stderr.includes(`  state     ${part}`);
      conclude(`${name}, with its ${part} dropped: stopped before an update`, !isStopped && stderr);
    }
    if (!process.exitCode) rmSync(folder, { recursive: true });
  }
}

function submit(command: string[], cwd: string, ...flags: string[]) {
  const words = [process.execPath, SPOTCHECK, "watch", "--records", "records", "--stop", "--", ...command];
  writeFileSync(join(cwd, "job.sh"), `#!/bin/sh\nsrun ${words.map(quote).join(" ")}\n`);
  writeFileSync(join(cwd, "log"), "");
  return execa({ cwd, reject: false })`sbatch --parsable --requeue --output=log --open-mode=append ${flags} job.sh`;
}

const stepsIn = (cwd: string) => readFileSync(join(cwd, "log"), "utf8").match(/^step=/gm)?.length ?? 0;

async function requeueOnSlurm(command: string[], cwd: string, count: number): Promise<void> {
  const { stdout: id } = await submit(command, cwd);
  const isRunning = async () =>
    /RUNNING|COMPLETING/.test((await execa`squeue --noheader --jobs ${id} --format %T`).stdout);
  for (let requeues = 0; requeues <= count; requeues++) {
    const wanted = stepsIn(cwd) + 7;
    while (stepsIn(cwd) < wanted) await pause(50);
    await (requeues < count ? execa`scontrol requeue ${id}` : execa`scancel ${id}`);
    while (await isRunning()) await pause(200);
    // A requeued job would first wait for two minutes.
    if (requeues < count) await execa`scontrol update JobId=${id} StartTime=now`;
  }
}

async function stopOnSlurm(command: string[], cwd: string) {
  const { exitCode } = await submit(command, cwd, "--wait", "--time=1");
  return { exitCode, steps: stepsIn(cwd), stderr: readFileSync(join(cwd, "log"), "utf8") };
}
