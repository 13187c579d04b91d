// A report replaces an earlier one of its kind or an empty file, and nothing else.
import { cp, readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "spotcheck/vitest";
import { CHECKOUT, SPOTCHECK } from "../fixtures/checkout.ts";
import { test } from "../fixtures/programs.ts";

const SPEC = { "spotcheck.yml": "version: 1\njobs: { one: { command: touch started } }" };
const spotcheck = (cwd: string, words: string) =>
  execa(process.execPath, [SPOTCHECK, ...words.split(" ")], { cwd, reject: false });

test.for([
  ["run --json mine", "version: 1"],
  ["run --junit mine", '<?xml version="1.0"?>\n<testsuites><testsuite name="pytest">'],
  ["verify --json mine -- touch started", '{ "version": 1, "command": "train", "lr": 0.1 }'],
  ["verify --html mine -- touch started", "<!doctype html><title>Results</title>"],
  ["verify --write-baseline mine -- touch started", '{ "version": 1, "verdict": "pass" }'],
  ["up --calls mine -- touch started", '{ "epochs": 3 }'],
] as const)("%s is refused before the work starts", async ([words, mine], { folder }) => {
  const cwd = await folder({ ...SPEC, mine });
  const { exitCode, stderr } = await spotcheck(cwd, words);
  expect(await readFile(join(cwd, "mine"), "utf8")).toBe(mine);
  expect([exitCode, stderr]).toEqual([2, expect.stringMatching(/mine is not replaced.*another path, or delete/)]);
  expect(await readdir(cwd)).toEqual(["mine", "spotcheck.yml"]);
});

test("a file that the job wrote meanwhile stays", async ({ folder }) => {
  const cwd = await folder({ "spotcheck.yml": "version: 1\njobs: { one: { command: echo 0.9 > results } }" });
  expect((await spotcheck(cwd, "run --json results")).exitCode).toBe(2);
  expect(await readFile(join(cwd, "results"), "utf8")).toBe("0.9\n");
});

test("empty files and earlier reports are replaced", async ({ folder }) => {
  const cwd = await folder({ ...SPEC, junit: "", calls: '{\n  "s3:GetObject": 2\n}\n' });
  await cp(join(CHECKOUT, "fixtures/formats/project-v1/sweep.json"), join(cwd, "json"));
  for (const words of ["run --json json --junit junit", "up --json json --junit junit --calls calls -- true"])
    expect(await spotcheck(cwd, words)).toMatchObject({ exitCode: 0 });
  expect(await readFile(join(cwd, "junit"), "utf8")).toContain("spotcheck up");
  expect(await readFile(join(cwd, "calls"), "utf8")).not.toContain("GetObject");
});

test("a report goes to standard output, and keeps a log that is there", async ({ folder }) => {
  const cwd = await folder({ ...SPEC, log: "earlier\n" });
  const run = `"$0" "$1" run --json /dev/stdout --junit /dev/null`;
  await execa("sh", ["-c", `${run} >> log && ${run} | cat >> log`, process.execPath, SPOTCHECK], { cwd });
  expect(await readFile(join(cwd, "log"), "utf8")).toMatch(/^earlier\n(.*"verdict": "pass".*1 of 1 jobs passed){2}/s);
});
