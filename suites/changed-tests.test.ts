// `vitest --changed` and `vitest related` in a fresh clone, where no earlier run has left a record.
import { appendFile, mkdir, symlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { expect } from "spotcheck/vitest";
import { VITEST } from "../fixtures/checkout.ts";
import { test as base, WITHOUT_VITEST } from "../fixtures/user-project.ts";

const IMPORTS = 'import { expect, specTests, test } from "spotcheck/vitest";';
const testOf = (fixtures: string, body: string, top = "") =>
  `${IMPORTS}${top}\ntest("runs", async ({ ${fixtures} }) => { ${body} });`;

const FILES = {
  ".gitignore": "node_modules",
  "README.md": "",
  "common/losses.py": "",
  "jobs/single/train.py": 'print("I am single")',
  "single.test.ts": testOf(
    "estimator",
    'console.log((await estimator({ entryPoint: "jobs/single/train.py" }).fit()).logs.join("\\n"));',
  ),
  "jobs/packed/main.py": "",
  "jobs/packed/conf/model.json": "{}",
  "jobs/packed/README.md": "",
  "jobs/packed/job.ts": `import { join } from "node:path";
    export const folder: string = join(import.meta.dirname, ".");`,
  "helpers.ts": `import { folder } from "./jobs/packed/job.ts";
    export const job = (more: object) => ({ entryPoint: "main.py", sourceDir: folder, ...more });`,
  "packed.test.ts": testOf("launch", "await launch(job({ spot: true }));", 'import { job } from "./helpers.ts";'),
  "jobs/swept/train.py": "from jobs.loop import schedule",
  "swept.test.ts": testOf(
    "verify, machine",
    'await verify({ command: [machine.python, SCRIPT, "--lr", String(1 / 8), "{checkpoint_dir}"] });',
    'const SCRIPT = "jobs/swept" + "/train.py";',
  ),
  "jobs/loop/loop.py": "",
  "loop.test.ts": testOf(
    "session, scratch",
    "await dataParallelTrainer({ session, loop, storagePath: scratch }).fit();",
    `import { fileURLToPath } from "node:url"; import { dataParallelTrainer } from "spotcheck/trainer";
     const loop = fileURLToPath(new URL("./jobs/loop/loop.py", import.meta.url));`,
  ),
  "jobs/listed/run.sh": "",
  "spec.yml": "jobs: { listed: { command: sh run.sh, location: jobs/listed } }",
  "listed.test.ts": `${IMPORTS} await specTests("spec.yml");`,
  "plain.test.ts": 'import { test } from "vitest"; test("adds", ({ expect }) => expect(1 + 1).toBe(2));',
};

interface Repository {
  root: string;
  git(script: string): Promise<unknown>;
  vitest(...words: string[]): Promise<{ all: string; exitCode?: number }>;
  /** The test files that `--changed` selects once this file is edited. The edit is then undone. */
  selectedBy(path: string): Promise<string[]>;
}

const test = base.extend<{ repository(files: Record<string, string>): Promise<Repository> }>({
  repository: ({ project, machine }, use) =>
    use(async (files) => {
      const root = await project(files);
      const env = { ...WITHOUT_VITEST, NO_COLOR: "1", SPOTCHECK_PYTHON: machine.python };
      const git = (script: string) =>
        execa("sh", ["-ec", `commit() { git add -A; git -c user.name=t -c user.email=t@t commit -qm x; }\n${script}`], {
          cwd: root,
        });
      const vitest = (...words: string[]) =>
        execa(process.execPath, [VITEST, ...words], { cwd: root, env, all: true, reject: false });
      await git("git init -q; commit");
      const selectedBy = async (path: string) => {
        await mkdir(dirname(join(root, path)), { recursive: true });
        await appendFile(join(root, path), "\n");
        const { all, exitCode } = await vitest("list", "--filesOnly", "--changed");
        expect(exitCode, all).toBe(0);
        await git("git checkout -q .; git clean -qfd");
        return Array.from(all.matchAll(/(\w+)\.test\.ts/g), ([, name = ""]) => name).sort();
      };
      return { root, git, vitest, selectedBy };
    }),
});

test("--changed selects the tests that a file is part of, and not those of other jobs", async ({ repository }) => {
  const { selectedBy } = await repository(FILES);
  const expected = {
    "jobs/single/train.py": ["single"],
    "jobs/packed/conf/model.json": ["packed"],
    "jobs/swept/new_module.py": ["swept"],
    "jobs/listed/run.sh": ["listed"],
    "spec.yml": ["listed"],
    // The swept script imports from this folder.
    "jobs/loop/loop.py": ["loop", "swept"],
    // Programs that run in place can import it, and packed ones cannot.
    "common/losses.py": ["listed", "swept"],
    "helpers.ts": ["packed"],
    "jobs/packed/README.md": [],
    ".spotcheck/index.html": [],
  };
  const selected: Record<string, string[]> = {};
  for (const path of Object.keys(expected)) selected[path] = await selectedBy(path);
  expect(selected).toEqual(expected);
});

test("a test whose program cannot be told is selected by any change but the manual's", async ({ repository }) => {
  const known = 'await estimator({ entryPoint: "jobs/packed/main.py" }).fit();';
  const { selectedBy } = await repository({
    ...FILES,
    "computed.test.ts": `${IMPORTS} const name = "packed";
      for (const name of process.env.JOBS.split(",")) test(name, ({ launch }) => launch({ entryPoint: name + ".py" }));`,
    "stored.test.ts": testOf(
      "estimator",
      `${known} await estimator(JSON.parse(readFileSync("job.json", "utf8"))).fit();`,
      'import { readFileSync } from "node:fs";',
    ),
    "launcher.test.ts": testOf(
      "estimator",
      `${known} execSync("make");`,
      'import { execSync } from "node:child_process";',
    ),
  });
  expect(await selectedBy("jobs/single/train.py")).toEqual(["computed", "launcher", "single", "stored"]);
  expect(await selectedBy("README.md")).toEqual([]);
});

test("a linked folder, a renamed script and a name that git quotes select their tests", async ({ repository }) => {
  const { root, git, selectedBy } = await repository(FILES);
  await symlink("../../common", join(root, "jobs/packed/common"));
  await git("commit");
  expect(await selectedBy("common/losses.py")).toContain("packed");
  expect(await selectedBy("jobs/packed/größe.py")).toContain("packed");
  await git("mkdir jobs/moved; git mv jobs/single/train.py jobs/moved");
  expect(await selectedBy("README.md")).toContain("single");
});

test("the selected test runs, for a commit and for `related`", async ({ repository }) => {
  const { git, vitest } = await repository(FILES);
  await git("echo 'raise SystemExit(7)' >> jobs/single/train.py; commit");
  for (const words of [
    ["run", "--changed", "HEAD~1"],
    ["related", "--run", "jobs/single/train.py"],
  ])
    expect(await vitest(...words)).toMatchObject({
      exitCode: 1,
      all: expect.stringMatching(/I am single.*Test Files +1 failed \(1\)/s),
    });
});

test("a commit that the clone lacks is an error, and no pass", async ({ repository }) => {
  const { vitest } = await repository(FILES);
  expect(await vitest("run", "--changed", "origin/main")).toMatchObject({
    exitCode: 1,
    all: expect.stringMatching(/what changed since origin\/main.*fetch-depth: 0/),
  });
});

test.for([
  ["extend the root", '{ extends: true, test: { name: "a" } }'],
  ["do not", '{ test: { name: "a" } }'],
  ["are folders", '"suite"'],
])("it works with projects that %s", async ([, entry], { repository }) => {
  const { selectedBy } = await repository({
    "vitest.config.ts": `import { spotcheck } from "spotcheck/config";
      export default { plugins: [spotcheck()], test: { projects: [${entry}] } };`,
    "jobs/single/train.py": "",
    "suite/single.test.ts": FILES["single.test.ts"],
  });
  expect(await selectedBy("jobs/single/train.py")).toEqual(["single"]);
});
