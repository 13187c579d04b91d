// What a build leaves for a team: the summary, the index page and JUnit, read as from a downloaded artifact.
import { existsSync } from "node:fs";
import { cp, readdir, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { dirname, isAbsolute, join } from "node:path";
import { execa } from "execa";
import { marked } from "marked";
import { verify } from "spotcheck";
import { expect } from "spotcheck/vitest";
import { CHECKOUT, SPOTCHECK } from "../fixtures/checkout.ts";
import { programOf } from "../fixtures/misleading/program.ts";
import { test as withPython } from "../fixtures/python-project.ts";
import { test as base, runVitest } from "../fixtures/user-project.ts";

type Variables = Record<string, string>;

const test = base.extend<{
  spotcheck(cwd: string, words: string, env?: Variables): Promise<{ all: string; exitCode?: number }>;
  /** Moves the evidence and the reports to another folder, as uploading and downloading them does. */
  download(cwd: string): Promise<string>;
}>({
  spotcheck: ({ machine }, use) =>
    use((cwd, words, env) =>
      execa(process.execPath, [SPOTCHECK, ...words.split(" ")], {
        cwd,
        env: { PATH: `${dirname(machine.python)}:${process.env.PATH}`, ...env },
        all: true,
        reject: false,
      }),
    ),
  download: ({ folder }, use) =>
    use(async (cwd) => {
      const artifact = await folder({});
      for (const name of [".spotcheck", "reports"]) {
        await cp(join(cwd, name), join(artifact, name), { recursive: true });
        await rm(join(cwd, name), { recursive: true });
      }
      return artifact;
    }),
});

const TRAIN = { "train.py": programOf({}) };
const ONE_JOB = { "spotcheck.yml": "jobs: { one: { command: touch started } }" };
const read = (...path: string[]) => readFile(join(...path), "utf8");
const rendered = async (...path: string[]) => marked.parse(await read(...path), { gfm: true });

/** The files that a page's links lead to, all of which must be there. */
function linkedFrom(html: string, folder: string): string[] {
  const links = Array.from(html.matchAll(/href="([^"]+)"/g), ([, link = ""]) => decodeURIComponent(link));
  expect(links.filter((link) => isAbsolute(link) || !existsSync(join(folder, link)))).toEqual([]);
  return links.map((link) => join(folder, link));
}

/** The same for the paths that a JUnit file names. */
function namedIn(xml: string, artifact: string): string[] {
  const paths = Array.from(
    xml.matchAll(/(?:Report: |Evidence: |Steady: |ATTACHMENT\|)([\w./-]+)/g),
    ([, path = ""]) => path,
  );
  expect(paths.filter((path) => isAbsolute(path) || !existsSync(join(artifact, path)))).toEqual([]);
  return [...new Set(paths)];
}

test("verify appends its verdict, and its links hold in a download", async ({ folder, spotcheck, download }) => {
  const cwd = await folder({ ...TRAIN, "reports/pr.md": "Built from main" });
  const flags = "verify --summary reports/pr.md --junit reports/r.xml -- python train.py";
  expect((await spotcheck(cwd, `${flags} {checkpoint_dir} sound`)).exitCode).toBe(0);
  expect((await spotcheck(cwd, `${flags} {checkpoint_dir} broken --api-key hunter2hunter2`)).exitCode).toBe(1);
  expect((await spotcheck(cwd, `${flags} --api-key=hunter2hunter2`)).exitCode).toBe(2);

  const artifact = await download(cwd);
  const summary = await rendered(artifact, "reports/pr.md");
  expect(summary).toMatch(
    /^<p>Built from main<\/p>\n<h2>spotcheck verify: PASS.*No findings.*: FAIL.*diverged after any kill.*loss differs.*: ERROR.*IndexError/s,
  );
  expect(summary).not.toContain("hunter2");
  expect(linkedFrom(summary, join(artifact, "reports"))).toHaveLength(2);
  const junit = await read(artifact, "reports/r.xml");
  expect(namedIn(junit, artifact)).toEqual([expect.stringMatching(/^\.spotcheck\/verify-.*\/report\.html$/)]);
  expect(junit).not.toContain(cwd);
});

test("the command's own sweeps are removed once enough newer ones exist", async ({ folder, spotcheck }) => {
  const cwd = await folder(TRAIN);
  for (const _ of [1, 2])
    await spotcheck(cwd, "verify --max-points 1 -- python train.py {checkpoint_dir} sound", {
      SPOTCHECK_KEEP_EVIDENCE: "1",
    });
  expect(await readdir(join(cwd, ".spotcheck"))).toHaveLength(1);
});

test("summary is an option of the TypeScript call", async ({ folder, machine, evidenceDir }) => {
  const cwd = await folder(TRAIN);
  const command = [machine.python, "train.py", "{checkpoint_dir}", "broken"];
  await verify({ cwd, command, maxPoints: 2, summary: "pr.md" }, { settings: { evidenceDir } });
  expect(await read(cwd, "pr.md")).toMatch(/verify: FAIL.*diverged after any kill/s);
});

withPython("summary is an option of the Python call", async ({ folder, python }) => {
  const cwd = await folder({
    ...TRAIN,
    "sweep.py": `import spotcheck
for to in "pr.md", "/dev/stdout":
    assert spotcheck.verify(["python", "train.py", "{checkpoint_dir}", "sound"], summary=to)`,
  });
  expect(await python(cwd, ["sweep.py"])).toMatchObject({ exitCode: 0, all: expect.stringContaining("verify: PASS") });
  expect(await read(cwd, "pr.md")).toContain("verify: PASS");
});

test("run links each job's page, however few old folders are kept", async ({ folder, spotcheck, download }) => {
  const cwd = await folder({
    ...TRAIN,
    "spotcheck.yml": `
      jobs:
        train:
          command: python train.py {checkpoint_dir} $twin
          matrix: { twin: [sound, broken], points: [50] }
          verify:
            maxPoints: \${{ matrix.points }}`,
  });
  const words = "run --html reports/run.html --junit reports/run.xml";
  const { all, exitCode } = await spotcheck(cwd, words, {
    SPOTCHECK_KEEP_EVIDENCE: "1",
    SPOTCHECK_SUMMARY: "reports/pr.md",
  });
  expect([exitCode, all]).toEqual([1, expect.stringContaining("Index: reports/run.html")]);

  const artifact = await download(cwd);
  const [run = ""] = await readdir(join(artifact, ".spotcheck"));
  const pages = linkedFrom(await read(artifact, "reports/run.html"), join(artifact, "reports"));
  expect(await Promise.all(pages.map(async (page) => /<title>(.*)</.exec(await read(page))?.[1]))).toEqual([
    expect.stringContaining("spotcheck: fail"),
    expect.stringContaining("spotcheck: pass"),
  ]);
  expect(linkedFrom(await read(artifact, ".spotcheck", run, "index.html"), join(artifact, ".spotcheck", run))).toEqual(
    pages,
  );
  expect(namedIn(await read(artifact, "reports/run.xml"), artifact)).toHaveLength(2);
  const summary = await rendered(artifact, "reports/pr.md");
  expect(summary.match(/<h2>/g)).toHaveLength(1);
  expect(summary).toMatch(/2 jobs: 1 failed, 1 passed.*twin=broken.*loss differs.*twin=sound.*No findings/s);
  expect(linkedFrom(summary, join(artifact, "reports"))).toHaveLength(3);
});

test("up tells of its jobs and of a rule that never fired", async ({ folder, spotcheck, download }) => {
  const cwd = await folder({ "s.yml": "spotInterruptions: [{ afterStep: 13 }]" });
  const flags = "up --scenario s.yml --summary reports/pr.md --junit reports/up.xml --";
  await spotcheck(cwd, `${flags} true`);
  await spotcheck(cwd, "up --summary reports/pr.md -- false");
  await spotcheck(cwd, `${flags} python ${join(CHECKOUT, "fixtures/clients/spot_jobs.py")} starts-over`);

  const artifact = await download(cwd);
  const summary = await rendered(artifact, "reports/pr.md");
  expect(summary).toMatch(
    /up: FAIL.*Never fired.*up: ERROR.*exited with code 1.*up: FAIL.*starts-over.*started over at step 1/s,
  );
  expect(linkedFrom(summary, join(artifact, "reports"))).toHaveLength(2);
  expect(namedIn(await read(artifact, "reports/up.xml"), artifact)).toHaveLength(1);
});

const HOSTILE = "@octocat #12 GH-3 <img src=x> [a](http://b.test) www.c.test | d | *e* :tada: $f$ ``` `g";

test("a vitest run leaves a summary, an index and JUnit with relative paths", async ({
  project,
  machine,
  download,
}) => {
  const root = await project({
    ...TRAIN,
    "crash.py": "raise SystemExit(3)",
    "vitest.config.ts":
      'import { spotcheck } from "spotcheck/config"; export default { plugins: [spotcheck({ summary: "reports/pr.md" })] };',
    "jobs.test.ts": `import { expect, test } from "spotcheck/vitest";
      const sweep = (twin) => ({ command: ["python", "train.py", "{checkpoint_dir}", twin] });
      for (const twin of ["sound", "broken"]) test(twin, async ({ verify }) => expect(await verify(sweep(twin))).toSurviveEveryCrash());
      test("crashes", ({ estimator }) => estimator({ entryPoint: "crash.py" }).fit());
      test("scarce", ({ skip }) => skip("no p4de in any region"));
      const hostile = ${JSON.stringify(HOSTILE)};
      test(hostile, () => { throw new Error([hostile, "\`\`\`", hostile, "", "# " + process.env.HF_TOKEN].join("\\n")); });`,
    "unready.test.ts":
      'import { preflight } from "spotcheck/vitest"; await preflight({ programs: "no-such-launcher" });',
  });
  const env = { SPOTCHECK_PYTHON: machine.python, HF_TOKEN: "hunter2hunter2" };
  await runVitest(root, env, ["--reporter=junit", "--outputFile=reports/junit.xml"]);

  const artifact = await download(root);
  const index = await read(artifact, ".spotcheck/index.html");
  const summary = await rendered(artifact, "reports/pr.md");
  for (const page of [index, summary]) {
    for (const told of [
      "6 tests: 4 failed, 1 skipped, 1 passed",
      "loss differs",
      "no-such-launcher",
      "no p4de in any region",
      "No findings",
    ])
      expect(page).toContain(told);
    expect(page).not.toMatch(/hunter2|<img/);
  }
  const pages = linkedFrom(index, join(artifact, ".spotcheck"));
  expect(pages).toEqual([expect.stringContaining("/broken-"), expect.stringContaining("/crashes-")]);
  expect(linkedFrom(summary, join(artifact, "reports"))).toEqual([...pages, join(artifact, ".spotcheck/index.html")]);
  expect(summary.match(/<h\d|<table|<em/g)).toEqual(["<h2"]);
  expect(summary.replace(/<code.*?<\/code>/gs, "")).not.toMatch(/@octocat|#12|GH-3|\.test|:tada:|\$f/);
  expect(namedIn(await read(artifact, "reports/junit.xml"), artifact)).toHaveLength(3);
});

test("a vitest run replaces no index of the user's, and all skips are no pass", async ({ project, machine }) => {
  const root = await project({
    ".spotcheck/index.html": "mine",
    "a.test.ts": 'import { test } from "spotcheck/vitest"; test.skip("later", () => {});',
  });
  const run = (summary: string) => runVitest(root, { SPOTCHECK_PYTHON: machine.python, SPOTCHECK_SUMMARY: summary });
  expect(await run("pr.md")).toMatchObject({ exitCode: 0, all: expect.stringContaining("index.html is not replaced") });
  expect(await read(root, ".spotcheck/index.html")).toBe("mine");
  expect(await read(root, "pr.md")).toContain("tests: SKIPPED");
  expect(await run("a.test.ts")).toMatchObject({ exitCode: 1, all: expect.stringContaining("no Markdown file") });
});

test("a vitest run whose set-up fails is an error in the summary", async ({ project }) => {
  const root = await project({ "a.test.ts": "" });
  await runVitest(root, { SPOTCHECK_PYTHON: join(root, "no-python"), SPOTCHECK_SUMMARY: "pr.md" });
  expect(await read(root, "pr.md")).toMatch(/tests: ERROR.*failed before any test/s);
});

test.for([
  ["verify --summary train.py -- touch started", "no Markdown file"],
  ["up --summary train.py -- touch started", "no Markdown file"],
  ["run --summary link.md", "no Markdown file"],
  ["run --summary .", "which is a folder"],
  ["run --summary train.py/pr.md", "Cannot write the summary"],
  ["run --html train.py", "is not replaced"],
] as const)("%s is refused before the work starts", async ([words, why], { folder, spotcheck }) => {
  const cwd = await folder({ ...ONE_JOB, "train.py": "import torch" });
  await symlink("train.py", join(cwd, "link.md"));
  expect(await spotcheck(cwd, words)).toMatchObject({ exitCode: 2, all: expect.stringContaining(why) });
  expect([await read(cwd, "train.py"), existsSync(join(cwd, "started"))]).toEqual(["import torch", false]);
});

test("GitHub's own file is appended to, and links the run that has the artifacts", async ({ folder, spotcheck }) => {
  const [cwd, runner] = [await folder(ONE_JOB), await folder({ step: "From another tool\n" })];
  const GITHUB_STEP_SUMMARY = join(runner, "step");
  const env = {
    GITHUB_STEP_SUMMARY,
    GITHUB_SERVER_URL: "https://git.test",
    GITHUB_REPOSITORY: "a/b",
    GITHUB_RUN_ID: "7",
  };
  await spotcheck(cwd, `run --summary ${GITHUB_STEP_SUMMARY}`, env);
  const summary = await rendered(GITHUB_STEP_SUMMARY);
  expect(summary).toMatch(/From another tool.*run: PASS.*<code>\.spotcheck\/run-\S+\/index\.html/s);
  expect(summary.match(/href="[^"]*"/g)).toEqual(['href="https://git.test/a/b/actions/runs/7"']);
});

test("a summary fits a comment, and its file a step's summary", async ({ folder, spotcheck }) => {
  const numbers = Array.from({ length: 40 }, (_, index) => index);
  const cwd = await folder({
    ...ONE_JOB,
    "loud.yml": `jobs: { loud: { command: sh loud.sh, matrix: { n: [${numbers}] } } }`,
    "loud.sh": `for n in $(seq 50); do echo ${"€".repeat(300)}; done; exit 1`,
  });
  await spotcheck(cwd, "run loud.yml --summary pr.md");
  const summary = await read(cwd, "pr.md");
  expect(Buffer.byteLength(summary)).toBeLessThan(65_536);
  expect(summary.match(/FAIL\*\* `loud/g)).toHaveLength(40);

  await writeFile(join(cwd, "pr.md"), "x".repeat(2 ** 20 - 70));
  await spotcheck(cwd, "run --summary pr.md");
  expect(await spotcheck(cwd, "run --summary pr.md")).toMatchObject({
    exitCode: 0,
    all: expect.stringContaining("above 1 MiB"),
  });
  expect(await read(cwd, "pr.md")).toContain("run: PASS");
  expect(Buffer.byteLength(await read(cwd, "pr.md"))).toBeLessThanOrEqual(2 ** 20);
});

test("JUnit is well formed whatever a job prints, and replaces that of an earlier release", async ({
  folder,
  spotcheck,
  machine,
}) => {
  const cwd = await folder({
    "spotcheck.yml": 'jobs: { odd: { command: sh odd.sh, matrix: { n: ["\\e<&\\uFFFE"] } } }',
    "odd.sh": String.raw`printf 'a]]>b]]>c]\001]\002>d \007<oops> &amp;\n'; exit 1`,
    "r.xml":
      '<?xml version="1.0" encoding="UTF-8"?>\n<testsuites><testsuite name="spotcheck run" tests="1" failures="0" errors="0">',
  });
  for (const _ of [1, 2]) expect((await spotcheck(cwd, "run --junit r.xml")).exitCode).toBe(1);
  const script = `import xml.etree.ElementTree as tree
root = tree.parse("r.xml").getroot()
print(root.get("failures"), root.find(".//testcase").get("name"), root.find(".//failure").text)`;
  expect((await execa(machine.python, ["-c", script], { cwd })).stdout).toMatch(
    /^1 odd \(n=<&\) .*a\].*b\].*c\].*d.*<oops> &amp;/s,
  );
});
