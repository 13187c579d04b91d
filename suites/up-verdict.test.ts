import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "spotcheck/vitest";
import { SPOTCHECK } from "../fixtures/checkout.ts";
import { test as base } from "../fixtures/programs.ts";

const LAUNCHER = join(import.meta.dirname, "../fixtures/clients/spot_jobs.py");

interface Ended {
  exitCode?: number;
  stdout: string;
  stderr: string;
  read(file: string): Promise<string>;
}

const test = base.extend<{ up: (afterStep: number, jobs: string[], flags?: string[]) => Promise<Ended> }>({
  up: ({ folder, machine }, use) =>
    use(async (afterStep, jobs, flags = ["--check"]) => {
      const cwd = await folder({ "scenario.yml": `spotInterruptions: [{ afterStep: ${afterStep} }]` });
      const { exitCode, stdout, stderr } = await execa(
        process.execPath,
        [SPOTCHECK, "up", "--scenario", "scenario.yml", ...flags, "--", machine.python, LAUNCHER, ...jobs],
        { cwd, env: { SPOTCHECK_PYTHON: machine.python }, reject: false },
      );
      return { exitCode, stdout, stderr, read: (file) => readFile(join(cwd, file), "utf8") };
    }),
});

test("up --check exits 0 for a job that resumes, and says what it checked", async ({ up }) => {
  const { exitCode, stdout, stderr } = await up(13, ["sound"]);
  expect(stderr).toMatch(/PASS sound \(us-west-2, Completed, 2 attempts\)\n {2}Picked up at step \d+/);
  expect(stderr).toMatch(/Checked: pick-up, saves.*attempt 2 starts/s);
  expect({ exitCode, stdout }).toEqual({ exitCode: 0, stdout: "" });
});

test("it exits 1 for jobs that resume wrongly, in every format", async ({ up }) => {
  const flags = ["--check", "--json", "r.json", "--junit", "r.xml"];
  const { exitCode, stderr, read } = await up(13, ["starts-over", "takes-the-oldest", "crashes"], flags);
  const report = JSON.parse(await read("r.json"));

  expect(report.jobs).toMatchObject([
    { kind: "lost-work", attempts: 2, message: expect.stringContaining("started over at step 1") },
    { kind: "lost-work", message: expect.stringContaining("went back to step 5") },
    { kind: "restart-failed", message: expect.stringContaining("AssertionError: cannot load") },
  ]);
  expect([exitCode, report.verdict]).toEqual([1, "fail"]);
  expect(await read("r.xml")).toContain('tests="3" failures="3"');
  expect(await readFile(/Report: (.*)/.exec(stderr)?.[1] ?? "", "utf8")).toMatch(
    /3 jobs resumed wrongly.*before the kill \(solid\)/s,
  );
  expect(await readFile(report.jobs[0].history, "utf8")).toMatch(/^(?!.*hunter2).*SM_HP_TOKEN=\*\*\*/s);
});

test("a rule that never fired is told, and is the exit code only with --check", async ({ up }) => {
  const [checked, plain] = await Promise.all([up(400, ["sound"]), up(400, [], [])]);
  expect(checked.stderr).toMatch(/NOT RESTARTED sound .*Never fired: spotInterruptions, rule 1, \{"afterStep":400/s);
  expect([checked.exitCode, plain.exitCode, plain.stderr]).toEqual([1, 0, expect.stringContaining("Never fired")]);
});
