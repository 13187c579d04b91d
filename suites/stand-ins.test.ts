// The stand-ins for SLURM and for mounted buckets give what the real ones gave in the `slurm` and `mounts` soaks.
import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "spotcheck/vitest";
import { SPOTCHECK } from "../fixtures/checkout.ts";
import { callsOnStandIn, REFUSED } from "../fixtures/clusters/mounts.ts";
import { test } from "../fixtures/clusters/project.ts";
import { runOnStandIn, SHAPES, signalsIn } from "../fixtures/clusters/shapes.ts";
import { type ClusterSweep, job } from "../fixtures/clusters/twins.ts";

test("each shape of batch script gives its program the signals that SLURM does", async ({ folder }) => {
  const run = async (shape: (typeof SHAPES)[number]) => {
    const cwd = await folder({});
    await runOnStandIn(shape, cwd);
    return { name: shape.name, signals: signalsIn(cwd), isCutShort: !existsSync(join(cwd, "saved")) };
  };
  expect(await Promise.all(SHAPES.map(run))).toEqual(
    SHAPES.map(({ name, signals, isCutShort = false }) => ({ name, signals, isCutShort })),
  );
});

test.for(["mountpoint", "gcsfuse"] as const)("--storage %s refuses what the real mount does", async (storage) => {
  const answers = Object.entries(await callsOnStandIn(storage));
  expect(answers).toHaveLength(47);
  expect(Object.fromEntries(answers.filter(([, answer]) => answer !== "done"))).toEqual(REFUSED[storage]);
});

const TRAIN = "srun python warned.py out";
test.for<[string, ClusterSweep, RegExp]>([
  ["a script that is not there", { command: ["sbatch", "nothing.sh"] }, /Cannot read .*nothing\.sh/],
  ["a dash from a word processor", job("–time=5", TRAIN), /line 2: "–time=5" is no option/],
  ["a time that is none", job("--time=4h", TRAIN), /--time takes a limit such as/],
  ["a signal that is none", job("--signal=USER1@90", TRAIN), /--signal takes a warning such as/],
  ["too many tasks", job("--nodes=32 --ntasks-per-node=8", TRAIN), /asks for 256 tasks.*--nodes=1/],
  ["a second warning", { ...job("", TRAIN), signal: "SIGUSR1" }, /the job asks for its own warning/],
  ["a launcher that submits nothing", { command: ["true"], scheduler: "slurm" }, /submitted no job/],
])("%s is refused, with the remedy", async ([, given, remedy], { sweep }) => {
  await expect(sweep(given)).rejects.toThrow(remedy);
});

test("the user's own SLURM_ variables reach the job, and those of a job around the sweep do not", async ({
  folder,
}) => {
  const cwd = await folder({ "job.sh": '#!/bin/sh\necho "saw $SLURM_JOB_ID $SLURM_TMPDIR."; exit 1\n' });
  const sweep = (env: Record<string, string>) =>
    execa(process.execPath, [SPOTCHECK, "verify", "--", "sbatch", "job.sh"], { cwd, env, reject: false });
  expect((await sweep({ SLURM_TMPDIR: "/local" })).stderr).toContain("saw 1000 /local.");
  expect((await sweep({ SLURM_TMPDIR: "/local", SLURM_JOB_ID: "7" })).stderr).toContain("saw 1000 .");
});

test("a spec file names the scheduler, the storage, the faults and the changed command", async ({ open }) => {
  const spec = `jobs:
  longer:
    command: python changed.py {checkpoint_dir} 12 0.05 'loads its config'
    verify: { scheduler: kubernetes, faults: kill, resumeAs: "python changed.py {checkpoint_dir} 60 0.05 'loads its config'" }
  mounted:
    command: python saver.py {checkpoint_dir} 'renames folders'
    verify: { storage: gcsfuse, faults: [kill, disk-full] }
`;
  const { cwd } = await open({});
  await writeFile(join(cwd, "spotcheck.yml"), spec);
  const { stdout } = await execa(process.execPath, [SPOTCHECK, "run"], { cwd, reject: false });
  expect(stdout).toContain("puts back the old config.steps");
  expect(stdout).toContain("does not allow renaming a folder");
});
