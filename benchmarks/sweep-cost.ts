import { statfsSync } from "node:fs";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { cpus } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { compiledScript } from "../harness/base/package-files.ts";
import type { SweepReport } from "../harness/report/sweep-report.ts";
import { toolPython } from "../scripts/tools.ts";
import { type Bench, OFFLINE, secondsOf } from "./measure.ts";

const MEGABYTE = 1e6;
const program = (name: string) => join(import.meta.dirname, "programs", name);
const fixture = (path: string) => join(import.meta.dirname, "../fixtures", path);

/** A script and the arguments that follow its folder. */
type Program = [script: string, ...words: string[]];

interface Cost {
  seconds: number;
  /** Of the whole machine, since a sweep's runs are not its children. */
  processorSeconds: number;
  /** The most by which the disk in use grew. */
  megabytes: number;
}

const busySeconds = () => cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys, 0) / 1000;

async function costOf(command: string[], cwd: string): Promise<Cost> {
  const freeBytes = () => statfsSync(cwd).bfree * statfsSync(cwd).bsize;
  const freeAtFirst = freeBytes();
  let leastFree = freeAtFirst;
  const sampler = setInterval(() => {
    leastFree = Math.min(leastFree, freeBytes());
  }, 100);
  const busyAtFirst = busySeconds();
  const [unshare = "", ...offline] = OFFLINE;
  const env = { HF_HUB_OFFLINE: "1" };
  const seconds = await secondsOf(() => execa(unshare, [...offline, ...command], { cwd, env, reject: false }));
  clearInterval(sampler);
  return {
    seconds,
    processorSeconds: busySeconds() - busyAtFirst,
    megabytes: (freeAtFirst - Math.min(leastFree, freeBytes())) / MEGABYTE,
  };
}

async function coldRun({ python, scratch }: Bench, [script, ...words]: Program): Promise<Cost> {
  const folder = await mkdtemp(join(scratch, "cold-"));
  const cost = await costOf([python, script, folder, ...words], scratch);
  await rm(folder, { recursive: true });
  return cost;
}

async function sweep({ python, scratch }: Bench, [script, ...words]: Program): Promise<Cost> {
  const verify = [process.execPath, compiledScript("cli/main.js"), "verify", "--json", "report.json", "--"];
  const cost = await costOf([...verify, python, script, "{checkpoint_dir}", ...words], scratch);
  const report: SweepReport = JSON.parse(await readFile(join(scratch, "report.json"), "utf8"));
  const { verdict, findings, crashPointsTried, crashPointsInferred } = report;
  const found = findings.map(({ id }) => id).join(", ") || verdict;
  console.log(
    `${cost.seconds.toFixed(1)} s for ${crashPointsTried} points tried and ${crashPointsInferred} inferred: ${found}`,
  );
  return cost;
}

function inColdRuns(subject: Program, target: string) {
  return async (bench: Bench) => {
    // The first run fills the page cache with the libraries.
    await coldRun(bench, subject);
    const cold = await coldRun(bench, subject);
    const swept = await sweep(bench, subject);
    const ratio = (swept.seconds / cold.seconds).toFixed(1);
    console.log(`${ratio} cold runs of ${cold.seconds.toFixed(1)} s (target: ${target})`);
    if (cold.megabytes < 100) return;
    const disk = (swept.megabytes / cold.megabytes).toFixed(1);
    console.log(`${disk} times the ${cold.megabytes.toFixed(0)} MB of disk that a cold run needs (target: 3)`);
  };
}

async function growth(bench: Bench): Promise<void> {
  const few = await sweep(bench, [program("many_saves.py"), "30"]);
  const many = await sweep(bench, [program("many_saves.py"), "300"]);
  console.log(`${(many.processorSeconds / few.processorSeconds).toFixed(1)} times the processor time (target: 10)`);
}

/** What a whole `spotcheck verify` costs, with its defaults. */
export const SWEEP_COSTS: Record<string, (bench: Bench) => Promise<void>> = {
  "cost-loop": inColdRuns([fixture("frameworks/torch_loop.py"), "--recipe"], "1.8"),
  "cost-trainer": inColdRuns([fixture("frameworks/hf_trainer.py"), "--recipe"], "3"),
  "cost-150mb": inColdRuns([program("sized_trainer.py"), "150mb"], "6"),
  "cost-1gb": inColdRuns([program("sized_trainer.py"), "distilgpt2"], "135 s"),
  "cost-orbax": async (bench) =>
    inColdRuns(
      [fixture("lost-state/jax_loop.py"), "none", "orbax"],
      "30 s",
    )({ ...bench, python: await toolPython("jax") }),
  "cost-hang": inColdRuns([program("many_saves.py"), "20", "lock"], "60 s"),
  "cost-growth": growth,
};
