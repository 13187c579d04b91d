// What users stored with a release must open in every later one, and their scripts read the JSON's fields and the exit
// codes. The samples were written by releases: add to them, and never edit them.
import { cp, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { checkResumesLike, readHistory } from "spotcheck";
import { restore } from "spotcheck/trainer";
import { expect, test } from "spotcheck/vitest";
import { CHECKOUT, SPOTCHECK } from "../fixtures/checkout.ts";
import { losing } from "../fixtures/lost-state/twins.ts";

const sample = (name: string) => join(import.meta.dirname, "../fixtures/formats", name);

test("a version 1 history is read and judged", async () => {
  const history = await readHistory(sample("history-v1.jsonl"));
  expect(history).toHaveAttempts(2);
  expect(history).toKeepCheckpoints([2, 3]);
  expect((await execa(process.execPath, [SPOTCHECK, "timeline", history.path])).stdout).toContain(
    "FAULT worker-kill of rank 0 at iteration 3",
  );
});

test("a version 1 run folder is restored, with its own loop and retention", async ({ session, scratch }) => {
  await cp(sample("run-v1"), scratch, { recursive: true });
  const result = await (await restore(scratch, { session, config: { epochs: 4 } })).fit();
  expect(result).toHaveIterations({ total: 4, sinceRestore: 1 });
  expect(result).toKeepCheckpoints([3, 4]);
});

const spotcheck = (cwd: string, ...args: string[]) =>
  execa(process.execPath, [SPOTCHECK, ...args], { cwd, reject: false, all: true });

/** Each value's place and type, such as `.jobs.0.name: string`. */
function fieldsOf(value: unknown, place = ""): string[] {
  if (typeof value !== "object" || value === null) return [`${place}: ${typeof value}`];
  return Object.entries(value).flatMap(([key, inner]) => fieldsOf(inner, `${place}.${key}`));
}

/** The same without places in lists, whose lengths may vary from run to run. */
const kindsOfFieldIn = async (folder: string, name: string) =>
  fieldsOf(JSON.parse(await readFile(join(folder, name), "utf8"))).map((field) => field.replace(/\.\d+/g, "[]"));

test.for([
  ["run.json", ["run", "--json=new.json"]],
  ["sweep.json", ["verify", "--json=new.json", "--baseline=baseline.json", "python3", "torn.py", "{checkpoint_dir}"]],
] as const)("a version 1 spec and baseline work, and %s keeps every field", async ([report, args], { scratch }) => {
  await cp(sample("project-v1"), scratch, { recursive: true });
  const { exitCode, all } = await spotcheck(scratch, ...args);
  expect(exitCode, all).toBe(0);
  const fieldsIn = async (name: string) => fieldsOf(JSON.parse(await readFile(join(scratch, name), "utf8")));
  expect(await fieldsIn("new.json")).toEqual(expect.arrayContaining(await fieldsIn(report)));
});

test("a version 1 finding is replayed, on a machine that lacks the folder it was found in", async ({ scratch }) => {
  await cp(sample("project-v1"), scratch, { recursive: true });
  const { exitCode, all } = await spotcheck(scratch, "replay", "finding-1");
  expect([exitCode, all]).toEqual([1, expect.stringMatching(/restart-failed.*ValueError/s)]);
});

test("a version 1 scenario starts a cloud", async ({ scratch }) => {
  const { exitCode, all } = await spotcheck(scratch, "up", "--scenario", sample("project-v1/scenario.yml"), "true");
  expect(exitCode, all).toBe(0);
});

test("the report of up keeps every field", async ({ scratch, machine }) => {
  await cp(sample("up-v1"), scratch, { recursive: true });
  const launcher = [machine.python, join(CHECKOUT, "fixtures/clients/spot_jobs.py"), "takes-the-oldest"];
  const { exitCode, all } = await spotcheck(
    scratch,
    "up",
    "--check",
    "--scenario=scenario.yml",
    "--json=new.json",
    ...launcher,
  );
  expect(exitCode, all).toBe(1);
  expect(await kindsOfFieldIn(scratch, "new.json")).toEqual(
    expect.arrayContaining(await kindsOfFieldIn(scratch, "up.json")),
  );
});

test("the flags and the Python client's names are those of the API report", async ({ machine }) => {
  const flags = ["verify", "replay", "run", "init", "doctor", "up", "clean", "timeline"].map(async (command) => {
    const { stdout } = await spotcheck(CHECKOUT, command, "--help");
    return [...stdout.matchAll(/^ {2}(?:-\w, )?(--[\w-]+)/gm)].map(([, flag]) => `spotcheck ${command} ${flag}`).sort();
  });
  const signatures = `import inspect, spotcheck
for name in spotcheck.__all__:
    value = getattr(spotcheck, name)
    print("python", name, *(inspect.signature(value).parameters if inspect.isfunction(value) else []))`;
  const { stdout } = await execa(machine.python, ["-Bc", signatures], { cwd: join(CHECKOUT, "harness/worker") });
  await expect(`${(await Promise.all(flags)).flat().join("\n")}\n${stdout}\n`).toMatchFileSnapshot(
    join(CHECKOUT, "fixtures/api/commands-and-python.txt"),
  );
});

test("version 1 histories of a job are judged as they were", async () => {
  const steady = await readHistory(sample("history-v1-steady.jsonl"));
  const resumed = await readHistory(sample("history-v1-resumed.jsonl"));
  expect(checkResumesLike(resumed, steady).outcome).toBe("pass");
  expect(checkResumesLike(steady, steady).outcome).toBe("inconclusive");
});

const FAULTY = ["--", "python3", "faulty.py", "{checkpoint_dir}"];

test.for([
  [0, ["verify", ...FAULTY, "none"]],
  [0, ["verify", "--baseline=baseline.json", "--artifact={checkpoint_dir}/model", ...FAULTY, "exports"]],
  [1, ["verify", "--baseline=baseline.json", ...FAULTY, "starts-over"]],
  [2, ["verify", "--max-points=none", ...FAULTY, "none"]],
  [2, ["replay", "nowhere"]],
  [3, ["verify", "--", "true", "{checkpoint_dir}"]],
] as const)("the exit code is %i for %j", async ([code, args], { scratch }) => {
  await cp(sample("findings-v1"), scratch, { recursive: true });
  const { exitCode, all } = await spotcheck(scratch, ...args);
  expect(exitCode, all).toBe(code);
});

test("a report with charts keeps every field", async ({ scratch }) => {
  await cp(sample("findings-v1"), scratch, { recursive: true });
  await spotcheck(scratch, "verify", "--json=new.json", ...FAULTY, "forgets");
  expect(await kindsOfFieldIn(scratch, "new.json")).toEqual(
    expect.arrayContaining(await kindsOfFieldIn(scratch, "diverged.json")),
  );
});

test("a report of lost state keeps every field", { tags: ["long"] }, async ({ scratch, verify }) => {
  await writeFile(join(scratch, "new.json"), JSON.stringify(await verify(losing("optimizer", "seeded"))));
  const fields = await kindsOfFieldIn(sample("findings-v2"), "lost-state.json");
  // The report's own chart is of a sound restart, and every restart of this program lacks its optimizer.
  expect(await kindsOfFieldIn(scratch, "new.json")).toEqual(
    expect.arrayContaining(fields.filter((field) => !field.startsWith(".chart."))),
  );
});

test.for([
  ["forgets", "diverged"],
  ["starts-over", "lost-work"],
  ["exports", "diverged"],
] as const)("the version 1 replay %s shows %s, until the program is mended", async ([folder, kind], { scratch }) => {
  await cp(sample("findings-v1"), scratch, { recursive: true });
  expect(await spotcheck(scratch, "replay", folder)).toMatchObject({
    exitCode: 1,
    all: expect.stringContaining(`FAIL ${kind}`),
  });
  await writeFile(join(scratch, "mended"), "");
  const { exitCode, all } = await spotcheck(scratch, "replay", folder);
  expect(exitCode, all).toBe(0);
});

test("a version 2 finding is replayed from its histories", async ({ scratch }) => {
  await cp(sample("findings-v2"), scratch, { recursive: true });
  await cp(sample("findings-v1/faulty.py"), join(scratch, "faulty.py"));
  expect((await spotcheck(scratch, "replay", "forgets")).all).toContain("FAIL diverged");
});

test.for(["findings-v1", "findings-v2"])(
  "the baseline of %s names no parts, so it accepts lost weights only once it is written again",
  async (release, { scratch }) => {
    await cp(sample("findings-v1/faulty.py"), join(scratch, "faulty.py"));
    await cp(sample(`${release}/baseline.json`), join(scratch, "baseline.json"));
    const sweep = (fault: string, ...flags: string[]) => spotcheck(scratch, "verify", ...flags, ...FAULTY, fault);

    const exported = await sweep("exports", "--baseline=baseline.json", "--artifact={checkpoint_dir}/model");
    expect(exported.exitCode, exported.all).toBe(0);
    expect(await sweep("forgets", "--baseline=baseline.json")).toMatchObject({
      exitCode: 1,
      all: expect.stringMatching(/older\s+form.*--write-baseline/s),
    });
    await sweep("forgets", "--write-baseline=baseline.json");
    const accepted = await sweep("forgets", "--baseline=baseline.json");
    expect(accepted.exitCode, accepted.all).toBe(0);
  },
);

test("version 1 records of a watched job give their report, with every field", async ({ scratch }) => {
  await cp(sample("watch-v1"), scratch, { recursive: true });
  const { exitCode, all } = await spotcheck(scratch, "watch", "--records", "records", "--json", "now.json");
  expect(exitCode, all).toBe(1);
  const [then, now] = await Promise.all(
    ["watch.json", "now.json"].map(async (name) => JSON.parse(await readFile(join(scratch, name), "utf8"))),
  );
  expect(fieldsOf(now)).toEqual(expect.arrayContaining(fieldsOf(then)));
  expect(now).toMatchObject({
    stepsLost: then.stepsLost,
    resumes: [{ verdict: "pass" }, { verdict: "fail" }],
    findings: [{ id: "diverged after any kill", state: [{ part: "optimizer" }, { part: "schedule" }] }],
  });
});
