import { statfsSync } from "node:fs";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { cpus } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { compiledScript } from "../harness/base/package-files.ts";
import type { SweepReport } from "../harness/report/sweep-report.ts";
import { toolPython } from "../scripts/tools.ts";
import { type Bench, median, OFFLINE } from "./measure.ts";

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
  stderr: string;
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
  const { durationMs, stderr } = await execa(unshare, [...offline, ...command], { cwd, env, reject: false });
  clearInterval(sampler);
  return {
    seconds: durationMs / 1000,
    stderr,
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

const TELLS_ITS_PEAK = `process.on("exit", () => console.error("Peak", process.resourceUsage().maxRSS))`;

async function sweep({ python, scratch }: Bench, [script, ...words]: Program, flags: string[] = []): Promise<Cost> {
  const node = [process.execPath, "--import", `data:text/javascript,${encodeURIComponent(TELLS_ITS_PEAK)}`];
  const verify = [...node, compiledScript("cli/main.js"), "verify", "--json", "report.json", ...flags, "--"];
  const cost = await costOf([...verify, python, script, "{checkpoint_dir}", ...words], scratch);
  const report: SweepReport = JSON.parse(await readFile(join(scratch, "report.json"), "utf8"));
  await rm(report.evidence, { recursive: true });
  const { verdict, findings, crashPointsTried, crashPointsInferred } = report;
  const found = findings.map(({ id }) => id).join(", ") || verdict;
  const memory = (Number(/Peak (\d+)/.exec(cost.stderr)?.[1]) / 1024).toFixed(0);
  console.log(
    `${cost.seconds.toFixed(1)} s and ${memory} MB for ${crashPointsTried} points tried and ${crashPointsInferred} inferred: ${found}`,
  );
  console.log(`  It foretold: ${/Restarting from .*/.exec(cost.stderr)?.[0] ?? "nothing"}`);
  return cost;
}

/** Each of the `turns` is a cold run and then a sweep, since a shared machine's speed drifts. */
function inColdRuns(subject: Program, target: string, { flags = [] as string[], turns = 1 } = {}) {
  return async (bench: Bench) => {
    // The first run fills the page cache with the libraries.
    await coldRun(bench, subject);
    const ratios: number[] = [];
    for (let turn = 0; turn < turns; turn++) {
      const cold = await coldRun(bench, subject);
      const swept = await sweep(bench, subject, flags);
      ratios.push(swept.seconds / cold.seconds);
      console.log(`  ${ratios.at(-1)?.toFixed(2)} cold runs of ${cold.seconds.toFixed(1)} s`);
      if (cold.megabytes < 100) continue;
      const disk = (swept.megabytes / cold.megabytes).toFixed(1);
      console.log(`  ${disk} times the ${cold.megabytes.toFixed(0)} MB of disk that a cold run needs (target: 3)`);
    }
    console.log(`${median(ratios).toFixed(1)} cold runs (target: ${target})`);
  };
}

/** For a program that is too brief for a ratio to say anything. */
const byItself = (subject: Program, target: string) => async (bench: Bench) => {
  await sweep(bench, subject);
  console.log(`Target: ${target}`);
};

const sharded = (flag: string, count: number): Program => [program("sharded_saves.py"), flag, String(count)];

const GROWING: [what: string, usual: number, programOf: (count: number) => Program][] = [
  ["files", 200, (count) => sharded("--files", count)],
  ["lines", 1000, (count) => sharded("--lines", count)],
  ["saves", 30, (count) => [program("many_saves.py"), String(count)]],
  ["ranks", 2, (count) => sharded("--ranks", count)],
];

async function growth(bench: Bench): Promise<void> {
  for (const [what, usual, programOf] of GROWING) {
    const few = await sweep(bench, programOf(usual));
    const many = await sweep(bench, programOf(10 * usual));
    const ratio = (many.processorSeconds / few.processorSeconds).toFixed(1);
    console.log(`From ${usual} ${what} to ten times that: ${ratio} times the processor time (target: 10)`);
  }
}

const LOOP: Program = [fixture("frameworks/torch_loop.py"), "--recipe"];
const TRAINER: Program = [fixture("frameworks/hf_trainer.py"), "--recipe"];
const QUICK = ["--faults", "kill"];

async function budget(bench: Bench): Promise<void> {
  const subjects: Program[] = [sharded("--files", 2000), [program("sized_trainer.py"), "150mb"]];
  for (const subject of subjects)
    for (const limit of [10, 20]) {
      const { seconds } = await sweep(bench, subject, ["--max-seconds", String(limit)]);
      console.log(`${(seconds - limit).toFixed(1)} s past --max-seconds ${limit} (target: a few)`);
    }
}

/** What a whole `spotcheck verify` costs, with its defaults unless flags are given. */
export const SWEEP_COSTS: Record<string, (bench: Bench) => Promise<void>> = {
  "cost-loop": inColdRuns(LOOP, "1.8", { turns: 5 }),
  "cost-trainer": inColdRuns(TRAINER, "2", { turns: 3 }),
  "cost-quick-loop": inColdRuns(LOOP, "1.5", { flags: QUICK, turns: 5 }),
  "cost-quick-trainer": inColdRuns(TRAINER, "1.5", { flags: QUICK, turns: 3 }),
  "cost-150mb": inColdRuns([program("sized_trainer.py"), "150mb"], "5"),
  "cost-1gb": inColdRuns([program("sized_trainer.py"), "distilgpt2"], "4"),
  "cost-orbax": async (bench) =>
    inColdRuns([fixture("lost-state/jax_loop.py"), "none", "orbax"], "4", { turns: 3 })({
      ...bench,
      python: await toolPython("jax"),
    }),
  "cost-files": byItself(sharded("--files", 2000), "30 s and 300 MB"),
  "cost-rows": byItself([program("long_log.py"), "900000"], "a verdict"),
  "cost-hang": byItself([program("many_saves.py"), "20", "lock"], "60 s"),
  "cost-growth": growth,
  "cost-budget": budget,
};
