// @module-tag long

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { checkResumesLike, type SweepReport } from "spotcheck";
import { describe, expect, faults } from "spotcheck/vitest";
import { SPOTCHECK } from "../../fixtures/checkout.ts";
import { test as base } from "../../fixtures/programs.ts";
import { scriptOf } from "../../fixtures/real-habits/pairs.ts";

interface Job {
  fault: string;
  script?: string;
  hosts?: number;
  maxSeconds?: number;
}

interface Fixtures {
  /** Runs the command line in one folder, and reads its JSON report. */
  cli<Report>(command: string, args: string[]): Promise<{ exitCode?: number; all: string; report: Report }>;
  /** Runs the jobs under `up --check`, each interrupted once, and gives their reports in the same order. */
  up(jobs: Job[]): Promise<{ exitCode?: number; all: string; jobs: unknown[] }>;
}

/** Steps 9 and 10 are then repeated, and the next save is far enough off for a late kill to change nothing. */
const AFTER_STEP = 10;
const LOST_OPTIMIZER = {
  kind: "diverged",
  state: expect.arrayContaining([expect.objectContaining({ part: "optimizer" })]),
};

const test = base.extend<Fixtures>({
  async cli({ folder, machine }, use) {
    const cwd = await folder({ "scenario.yml": `spotInterruptions: [{ afterStep: ${AFTER_STEP} }]` });
    const env = { SPOTCHECK_PYTHON: machine.python, SPOTCHECK_STOP_GRACE_SECONDS: "0.2" };
    await use(async (command, args) => {
      const words = [SPOTCHECK, command, "--json", "report.json", ...args];
      const { exitCode, all } = await execa(process.execPath, words, { cwd, env, reject: false, all: true });
      expect([0, 1, 3], all).toContain(exitCode);
      return { exitCode, all, report: JSON.parse(await readFile(join(cwd, "report.json"), "utf8")) };
    });
  },
  up: ({ cli, machine }, use) =>
    use(async (jobs) => {
      const defaults = { script: "spot_job.py", hosts: 1, maxSeconds: 600 };
      const named = jobs.map((job, index) => ({ name: `${job.fault}-${index}`, ...defaults, ...job }));
      const launch = [machine.python, scriptOf("launch"), JSON.stringify(named)];
      const flags = ["--check", "--scenario", "scenario.yml"];
      const { report, ...ended } = await cli<{ jobs: { name: string }[] }>("up", [...flags, "--", ...launch]);
      return { ...ended, jobs: named.map(({ name }) => report.jobs.find((job) => job.name === name)) };
    }),
});

describe("toResumeLike", () => {
  const interrupted = { faults: [faults.spotInterruption({ afterStep: AFTER_STEP })] };

  test("compares the model that a job ships", async ({ estimator }) => {
    const job = (fault: string) =>
      estimator({ entryPoint: scriptOf("spot_job"), spot: true, hyperparameters: { fault, "step-seconds": 0.2 } });
    const broken = ["ships-nothing", "ships-untrained", "drops-best"];
    const [steady, sound, ...runs] = await Promise.all([
      job("none").fit(),
      job("none").fit({}, interrupted),
      ...broken.map((fault) => job(fault).fit({}, interrupted)),
    ]);

    expect(sound).toResumeLike(steady);
    expect(runs.map((run) => checkResumesLike(run.history, steady.history))).toMatchObject(
      broken.map(() => ({ outcome: "fail", kind: "diverged" })),
    );
  });

  test("finds the lost optimizer of an unseeded job, whatever is allowed", async ({ estimator }) => {
    const job = (fault: string) =>
      estimator({ entryPoint: scriptOf("unseeded_spot_job"), spot: true, hyperparameters: { fault } });
    const [steady, sound, broken] = await Promise.all([
      job("none").fit(),
      job("none").fit({}, interrupted),
      job("optimizer").fit({}, interrupted),
    ]);

    expect.soft(sound).toResumeLike(steady, { allow: ["random", "data"] });
    for (const allow of [[], ["random", "data"]] satisfies ("random" | "data")[][]) {
      const verdict = checkResumesLike(broken.history, steady.history, { allow });
      expect.soft(verdict, verdict.message).toMatchObject({ outcome: "fail", ...LOST_OPTIMIZER });
    }
  });
});

describe("up --check", () => {
  test("passes sound jobs on one host and on two", async ({ up }) => {
    const { exitCode, all, jobs } = await up([{ fault: "none" }, { fault: "none", hosts: 2 }]);
    expect({ exitCode, jobs }, all).toMatchObject({ exitCode: 0, jobs: [{ verdict: "pass" }, { verdict: "pass" }] });
  });

  test("fails each restart that goes wrong, though some of its values match", async ({ up }) => {
    const broken: (Job & { kind: string })[] = [
      { fault: "stalls", maxSeconds: 60, kind: "hang" },
      { fault: "loses-critic", kind: "diverged" },
      { fault: "loses-one-host", hosts: 2, kind: "diverged" },
      { fault: "nan", kind: "diverged" },
      { fault: "drops-best", kind: "diverged" },
    ];
    const { exitCode, all, jobs } = await up(broken);
    for (const [index, { fault, kind }] of broken.entries())
      expect.soft(jobs[index], fault).toMatchObject({ verdict: "fail", kind });
    expect(exitCode, all).toBe(1);
  });

  test("finds the lost optimizer of an unseeded job", async ({ up }) => {
    const { exitCode, all, jobs } = await up([{ fault: "optimizer", script: "unseeded_spot_job.py" }]);
    expect({ exitCode, jobs }, all).toMatchObject({ exitCode: 1, jobs: [{ verdict: "fail", ...LOST_OPTIMIZER }] });
  });
});

test("a baseline that was written for a lost random state accepts no lost weights", async ({ cli, machine }) => {
  const sweep = async (fault: string, flag: string) => {
    const command = [machine.python, scriptOf("one_device"), "{checkpoint_dir}", fault, "dropout"];
    const { report } = await cli<SweepReport>("verify", ["--faults", "kill", flag, "known.json", "--", ...command]);
    return { verdict: report.verdict, parts: report.findings.flatMap(({ state }) => state.map(({ part }) => part)) };
  };

  expect(await sweep("generator", "--write-baseline")).toEqual({ verdict: "fail", parts: ["random"] });
  expect(await sweep("generator", "--baseline")).toMatchObject({ verdict: "pass" });
  expect(await sweep("generator,model", "--baseline")).toEqual({
    verdict: "fail",
    parts: expect.arrayContaining(["weights"]),
  });
});
