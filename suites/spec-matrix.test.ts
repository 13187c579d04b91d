// A spec file's `matrix`, and the shards of `spotcheck run`.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "spotcheck/vitest";
import { SPOTCHECK } from "../fixtures/checkout.ts";
import { test as base, runVitest } from "../fixtures/user-project.ts";

interface Job {
  name: string;
  command: string;
  folder: string;
  matrix?: Record<string, string>;
  checkpoints: string;
}

const test = base.extend<{
  run(spec: string, ...words: string[]): Promise<{ all: string; exitCode?: number; jobs: Job[] }>;
}>({
  run: ({ folder }, use) =>
    use(async (spec, ...words) => {
      const cwd = await folder({ "spotcheck.yml": spec, "a/.keep": "", "b/.keep": "" });
      const options = { cwd, all: true, reject: false } as const;
      const { all, exitCode } = await execa(process.execPath, [SPOTCHECK, "run", "--json=r.json", ...words], options);
      return { all, exitCode, jobs: JSON.parse(await readFile(join(cwd, "r.json"), "utf8").catch(() => "{}")).jobs };
    }),
});

/** Spelt out here, since JavaScript would read it as its own template. */
const value = (name: string) => `\${{ matrix.${name} }}`;
const GRID = `
  jobs:
    train:
      command: echo $lr $model
      matrix: { lr: [0.10, 1e-3], model: [org/small, large] }
    other: { command: "true" }`;

test("each combination is a job, named by its values as they were typed", async ({ run }) => {
  const { exitCode, jobs } = await run(GRID);
  expect(exitCode).toBe(0);
  expect(jobs.map(({ name, command }) => `${name}: ${command}`)).toEqual([
    "train (lr=0.10, model=org/small): echo 0.10 org/small",
    "train (lr=0.10, model=large): echo 0.10 large",
    "train (lr=1e-3, model=org/small): echo 1e-3 org/small",
    "train (lr=1e-3, model=large): echo 1e-3 large",
    "other: true",
  ]);
  expect(jobs[0]?.matrix).toEqual({ lr: "0.10", model: "org/small" });
  expect(new Set(jobs.map(({ checkpoints }) => checkpoints)).size).toBe(5);
});

test("a job's name picks all of its matrix, and a full name one combination", async ({ run }) => {
  expect((await run(GRID, "train")).jobs).toHaveLength(4);
  expect((await run(GRID, "train (lr=1e-3, model=org/small)")).jobs).toMatchObject([
    { command: "echo 1e-3 org/small" },
  ]);
});

test("exclude drops combinations, and include extends or adds them", async ({ run }) => {
  const { jobs } = await run(`
    jobs:
      train:
        command: echo $size $precision $scaler
        env: { scaler: none }
        matrix:
          size: [1, 2]
          precision: [fp32, fp16]
          exclude: [{ size: 2, precision: fp32 }]
          include: [{ precision: fp16, scaler: first }, { size: 2, scaler: second }, { size: 8, precision: bf16 }]`);
  expect(jobs.map(({ command }) => command)).toEqual([
    "echo 1 fp32 none",
    "echo 1 fp16 first",
    "echo 2 fp16 second",
    "echo 8 bf16 none",
  ]);
});

test("GitHub's spelling works in any field, is never shell syntax, and shows no secret", async ({ run }) => {
  const { all, jobs } = await run(`
    jobs:
      train:
        command: printf '[%s]' ${value("note")} '${value("note")}' $TAG $HF_TOKEN | cat
        location: ${value("place")}
        env:
          TAG: in-${value("place")}
        matrix: { place: [b], note: ["x'; echo $(id)"], HF_TOKEN: [hf-secret-1, hf-secret-2] }`);
  expect(all).toContain("[x'; echo $(id)][x'; echo $(id)][in-b][***]");
  expect(jobs[0]?.folder).toMatch(/\/b$/);
  expect(new Set(jobs.map(({ name }) => name)).size).toBe(2);
  expect(all + JSON.stringify(jobs)).not.toContain("hf-secret");
});

const sixteen = JSON.stringify(Array.from({ length: 16 }, (_, index) => index));
test("each mistake in a matrix is told with its line", async ({ run }) => {
  const mistakes = {
    [`matrix: { a: ${sixteen}, b: ${sixteen}, c: [1, 2] }`]: "matrix: it has 512 combinations, and may have 256",
    "matrix: { lr: [1], exclude: [{ lrr: 1 }] }":
      'matrix.exclude.0.lrr: the matrix has no such list. Did you mean "lr"',
    "matrix: { lr: [1], exclude: [{ lr: 1 }] }": "matrix: it leaves no job",
    [`matrix: { lr: [1] }, location: "${value("lrr")}"`]: 'location: a combination has no "lrr". Did you mean "lr"',
    "matrix: { lr: [1, 2] }, checkpointDir: out": "checkpointDir: several jobs of the matrix would save here",
    "matrix: { lr: [1, 2] }, uploadCheckpoints: s3://b/k":
      "uploadCheckpoints: several jobs of the matrix would save here",
    [`matrix: { n: [two] }, verify: { ranks: "${value("n")}" }`]:
      "verify.ranks: with the matrix's value: expected a number",
    [`verify: { ranks: "${value("n")}" }`]: "verify.ranks: expected a number",
  };
  const misshapen = {
    "matrix: { lr: [] }": "matrix.lr: list at least one value",
    "matrix: { lr: 1 }": "matrix.lr: expected a list of values",
    "matrix: { lr: [1, 1] }": "matrix.lr: a value is listed twice",
    "matrix: { lr: [{ a: 1 }] }": "matrix.lr.0: expected text or a number",
    "matrix: { batch-size: [1] }": "matrix.batch-size: a variable's name has only letters",
  };
  for (const cases of [mistakes, misshapen]) {
    const lines = Object.keys(cases).map(
      (fields, index) => `  j${index}: { command: "ls {checkpoint_dir}", ${fields} }`,
    );
    const { all, exitCode } = await run(["jobs:", ...lines].join("\n"));
    expect(exitCode).toBe(2);
    for (const [index, message] of Object.values(cases).entries())
      expect(all).toContain(`spotcheck.yml:${index + 2}: jobs.j${index}.${message}`);
  }
});

test("what every combination lacks is told once", async ({ run }) => {
  const { all } = await run(GRID.replace("$model", "$ABSENT_FROM_ALL"));
  expect(all).toContain("and 3 more of its matrix");
  expect(all.split("\n").filter((line) => line.includes("ABSENT_FROM_ALL"))).toHaveLength(1);
});

test("the shards run every job once, and check only their own", async ({ run }) => {
  const spec = `${GRID}\n    lacking: { command: echo $ABSENT }`;
  const [first, second, third] = await Promise.all([1, 2, 3].map((index) => run(spec, `--shard=${index}/3`)));
  expect([first, second].map((each) => each?.jobs.map(({ command }) => command))).toEqual([
    ["echo 0.10 org/small", "echo 1e-3 large"],
    ["echo 0.10 large", "true"],
  ]);
  expect(third).toMatchObject({ exitCode: 2, all: expect.stringContaining("ABSENT") });
  expect(await run(GRID, "--shard=6/6")).toMatchObject({
    exitCode: 0,
    jobs: [],
    all: expect.stringContaining("has no job"),
  });
  expect(await run(GRID, "--shard=3/2")).toMatchObject({
    exitCode: 2,
    all: expect.stringContaining("from 1/2 to 2/2"),
  });
  expect(await run(GRID, "--shard=2")).toMatchObject({ exitCode: 2, all: expect.stringContaining("such as 1/4") });
});

test("specTests makes a test of each combination", async ({ project, machine }) => {
  const root = await project({
    "spotcheck.yml": "jobs: { small: { command: test $n -lt 3, matrix: { n: [1, 2, 3] } } }",
    "spec.test.ts": 'import { specTests } from "spotcheck/vitest"; await specTests("spotcheck.yml");',
  });
  const { all } = await runVitest(root, { SPOTCHECK_PYTHON: machine.python });
  expect(all).toMatch(/FAIL +spec.test.ts > small \(n=3\).*Tests +1 failed \| 2 passed/s);
});
