// @module-tag long
// Each scheduler, storage and fault of a cluster, on a broken program and on its sound twin.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect } from "spotcheck/vitest";
import { globSync } from "tinyglobby";
import { applyFixes } from "../../fixtures/apply-fix.ts";
import { linesIn } from "../../fixtures/causes/rounds.ts";
import { SPOTCHECK } from "../../fixtures/checkout.ts";
import { test } from "../../fixtures/clusters/project.ts";
import { CLUSTER_TWINS, job, pod, saves, TORCH_TWINS, torchChange } from "../../fixtures/clusters/twins.ts";
import { toolPython } from "../../scripts/tools.ts";

const idsIn = ({ findings }: { findings: { id: string }[] }) => findings.map(({ id }) => id);

test.for([...CLUSTER_TWINS, ...TORCH_TWINS])("$name", async (twins, { open, sweep }) => {
  const broken = await open(twins.broken);
  const { findings } = await broken.sweep();
  expect(idsIn({ findings }), findings.map(({ likelyCause }) => likelyCause).join("\n")).toEqual([twins.id]);
  expect(findings[0]?.likelyCause).toContain(twins.cause);
  expect(linesIn(findings)[0]?.trim()).toBe(twins.line);
  const folder = findings[0]?.replay.split(" ").at(-1) ?? "";
  const replay = () => execa(process.execPath, [SPOTCHECK, "replay", folder], { reject: false, all: true });
  if (twins.isReplayed)
    expect(await replay()).toMatchObject({ exitCode: 1, all: expect.stringContaining(twins.id.split(" ")[0] ?? "") });
  if (twins.advice) {
    expect(findings[0]?.fix).toContain(twins.advice);
  } else {
    expect(applyFixes(findings, broken.cwd)).toEqual([]);
    if (twins.isReplayed) expect((await replay()).exitCode).toBe(0);
    expect(await broken.sweep()).toSurviveEveryCrash();
  }
  if (twins.sound) expect(await sweep(twins.sound)).toSurviveEveryCrash();
});

describe("a batch script", () => {
  const HOSTS = 'export MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)';

  test("runs a task on each of two nodes, behind a tee", async ({ sweep }) => {
    const lines = ["module load cuda/12.4", HOSTS, "srun -l python rank_files.py out | tee log"];
    const report = await sweep({ ...job("--nodes=2 --gres=gpu:8", ...lines), faults: "kill" });
    expect(report).toSurviveEveryCrash();
    expect(report.notes).toEqual(
      expect.arrayContaining([
        "Not modelled, of sbatch: --gres.",
        "Not modelled, of srun: --label.",
        expect.stringMatching(/^No module was loaded.*cuda\/12\.4/),
      ]),
    );
  });

  test("has one save, where a rank writes its shard before another has printed the step", async ({ sweep }) => {
    const ranks = job("--ntasks=2", "srun python rank_files.py out 'logs slowly'");
    expect(await sweep({ ...ranks, faults: "kill" })).toSurviveEveryCrash();
  });

  test("whose program prints no steps, and saves only when it is warned, is told to print them", async ({ sweep }) => {
    const report = await sweep(job("--signal=USR1@90", "srun python warned_only.py > /dev/null"));
    expect(report).toMatchObject({ verdict: "inconclusive", summary: expect.stringContaining("print each step") });
  });

  test("that submits itself is said to, though it misses its warning", async ({ sweep }) => {
    const trap = `trap 'kill -USR1 $!; sbatch "$0"' USR1`;
    const report = await sweep(job("--signal=B:USR1@90", trap, "python warned.py out USR1 &", "wait"));
    expect(idsIn(report)).toEqual(["missed-warning after SIGUSR1"]);
    expect(report.notes).toContainEqual(expect.stringContaining("a new job where the script had submitted itself"));
    expect(report.notes.join()).not.toContain("no work is lost");
  });

  test("keeps the secrets that it exports and passes on out of all the evidence", async ({ open }) => {
    const { cwd, sweep } = await open(
      job(
        "--signal=B:USR1@90",
        "export WANDB_API_KEY=$(cat one)",
        `trap 'sbatch "$0"; kill -USR1 $!' USR1`,
        "HF_TOKEN=hf_0123456789abcdefghijklmnopqrstuvwxyz python warned.py out USR1 --api-key $(cat other) &",
        "wait",
      ),
    );
    for (const name of ["one", "other"]) writeFileSync(join(cwd, name), `0123456789${name}0a1b2c3d4e5f6a7b`);
    const report = await sweep();
    expect(idsIn(report)).toEqual(["missed-warning after SIGUSR1"]);
    const files = globSync("**", { cwd: report.evidence, absolute: true }).map((path) => readFileSync(path, "utf8"));
    expect([JSON.stringify(report), ...files].join()).not.toMatch(/0123456789(one|other|abc)/);
  });

  test("gives the same finding and line with a byte order mark and Windows line ends", async ({ open }) => {
    const { cwd, sweep } = await open(job("--signal=USR1@90", "", "python warned.py out USR1"));
    const script = join(cwd, "job.sh");
    writeFileSync(script, `\uFEFF${readFileSync(script, "utf8").replaceAll("\n", "\r\n")}`);
    const { findings, notes } = await sweep();
    expect(findings).toMatchObject([{ id: "missed-warning after SIGUSR1", source: [{ line: 4 }, { line: 2 }] }]);
    expect(notes[0]).toMatch(/^SLURM itself will refuse job\.sh.*byte order mark.*Windows line ends/);
  });
});

describe("a program's own way back", () => {
  const torchrun = (...habits: string[]) => [
    ...["torchrun", "--standalone", "--nproc-per-node=2", "--max-restarts=3", "rank_files.py", "{checkpoint_dir}"],
    ...habits,
  ];

  test("ranks that torchrun starts anew are judged as a restart", async ({ sweep }) => {
    const [command, resume] = [torchrun("needs a flag"), torchrun("needs a flag", "--resume")];
    expect((await sweep({ command, resume, faults: "rank-dies" })).findings).toMatchObject([
      { id: "lost-work after a rank's death", likelyCause: expect.stringContaining("starts the ranks anew") },
    ]);
  });

  test("submitit's job is swept as it submits and requeues it", async ({ sweep }) => {
    const report = await sweep({ command: [await toolPython("submitit"), "submit.py"], scheduler: "slurm" });
    // submitit deletes the job's pickle before it renames the new one into place, and a restart waits for that file.
    expect(report.findings).toMatchObject([
      { id: "hang after SIGUSR2", likelyCause: expect.stringMatching(/submitted\.pkl is deleted before/) },
    ]);
    expect(report.notes).toContain("Restarts were requeues, which keep SLURM_JOB_ID.");
  });

  test("Lightning requeues its job, and resumes from no other save", { tags: ["soak"], timeout: 900_000 }, async ({
    sweep,
  }) => {
    const report = await sweep(job("--signal=SIGUSR1@90", "srun python requeued_lightning.py"));
    expect(idsIn(report)).toContain("lost-work after any kill");
    expect(report.notes).toContain("A requeue empties the job's output file. --open-mode=append keeps it.");
  });
});

test("a pod's program is process 1, and has nothing but its checkpoint", async ({ sweep }) => {
  const lines = ["test $$ = 1 || exit 9", "test ! -e left || exit 8", "touch left", "exec python warned.py out TERM"];
  expect(await sweep({ ...pod(...lines), faults: "kill,signal" })).toSurviveEveryCrash();
});

test("a sound program survives every fault, and a pass names those that it could not try", async ({ sweep }) => {
  const report = await sweep(saves({ faults: "all" }, "falls back"));
  expect(report).toSurviveEveryCrash();
  expect(report.notes.join("\n")).toMatch(/^Not tried, since .*: rank-dies\.$/m);
});

describe("a changed command", () => {
  test("with another micro-batch passes, unless it counts its place in micro-batches", async ({ sweep }) => {
    expect(await sweep(torchChange(["0.05", "4"]))).toSurviveEveryCrash();
    expect(idsIn(await sweep(torchChange(["0.05", "4"], "counts micro-batches")))).toEqual(["diverged after any kill"]);
  });

  test("with another rate must still restore its optimizer", async ({ sweep }) => {
    const { findings } = await sweep(torchChange(["0.01", "8"], "drops its optimizer"));
    expect(findings).toMatchObject([{ state: [{ part: "optimizer" }] }]);
  });
});
