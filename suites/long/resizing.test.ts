// @module-tag long

import { join } from "node:path";
import { execa } from "execa";
import type { VerifyOptions } from "spotcheck";
import { expect, test } from "spotcheck/vitest";

const SCRIPT = join(import.meta.dirname, "../../fixtures/resizing/any_size.py");

const resized = (ranks: number, resumeRanks: number, ...words: string[]): VerifyOptions => ({
  command: ["torchrun", "--nproc-per-node", "{ranks}", SCRIPT, "{checkpoint_dir}", ...words],
  ranks,
  resumeRanks,
});

// What a kill inside a save leaves does not depend on how many ranks come back, so each style tries that once.
const SOUND = [
  { style: "fsdp", from: 2, to: 1 },
  { style: "fsdp", from: 1, to: 2, faults: "kill" },
  { style: "ddp", from: 1, to: 2 },
  { style: "ddp", from: 2, to: 1, faults: "kill" },
];

test.for(SOUND)("a sound $style loop goes from $from to $to ranks", async ({ style, from, to, faults }, { verify }) => {
  const report = await verify({ ...resized(from, to, style, "none"), faults });
  expect(report).toSurviveEveryCrash();
  expect(report.summary).toContain("the live state, loss");
  expect(report.notes.join()).not.toMatch(/Not compared|not looked for/);
});

test("a new rank whose optimizer is empty is named", async ({ verify }) => {
  const { findings } = await verify({ ...resized(1, 2, "ddp", "optimizer"), faults: "kill" });
  expect(findings).toMatchObject([
    {
      id: "diverged after any kill",
      lost: { details: expect.stringMatching(/^optimizer on rank 1: .*exp_avg.* are empty/) },
    },
  ]);
  expect(await execa(findings[0]?.replay ?? "", { shell: true, reject: false })).toMatchObject({ exitCode: 1 });
});

test.for([
  { from: 1, to: 2, how: "skips" },
  { from: 2, to: 1, how: "repeats" },
])("a data position that is kept for each rank $how samples", async ({ from, to, how }, { verify }) => {
  const { findings } = await verify({ ...resized(from, to, "ddp", "position"), faults: "kill" });
  expect(findings).toMatchObject([{ id: "diverged after any kill", lost: { details: expect.stringContaining(how) } }]);
});

test("where the global batch changes, the report says what could not be compared", async ({ verify }) => {
  const report = await verify({ ...resized(2, 1, "ddp", "none", "local-batch"), faults: "kill" });
  expect(report).toSurviveEveryCrash();
  expect(report.notes.join()).toMatch(/Not compared, .*: loss, the weights after the first update/);
});

test("the two options are refused where they can have no effect", async ({ verify }) => {
  await expect(verify({ command: ["true"], ranks: 2 })).rejects.toThrow("--ranks needs {ranks}");
  await expect(verify({ command: ["true"], resumeRanks: 2 })).rejects.toThrow("--resume-ranks needs --ranks");
});
