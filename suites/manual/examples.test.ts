// @module-tag examples
// Runs the manual's code blocks as they are printed. Only the reader's own files are supplied.

import { readFileSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { execa } from "execa";
import { expect } from "spotcheck/vitest";
import { CHECKOUT, SPOTCHECK } from "../../fixtures/checkout.ts";
import { pushTrainingImage } from "../../fixtures/images.ts";
import { example, unusedExamples } from "../../fixtures/manual/examples.ts";
import { test as withPython } from "../../fixtures/python-project.ts";
import { REHEARSAL_SPEED, TIMED_OUT, withLocalTimeout } from "../../fixtures/rehearsal.ts";
import { test as clouded } from "../../fixtures/running-cloud.ts";
import { test as base, WITHOUT_VITEST } from "../../fixtures/user-project.ts";

const test = base.extend<{ shell(cwd: string, script: string): Promise<string> }>({
  shell: ({ machine }, use) =>
    use(async (cwd, script) => {
      const PATH = [join(cwd, "node_modules/.bin"), dirname(machine.python), process.env.PATH].join(delimiter);
      const env = {
        ...WITHOUT_VITEST,
        PATH,
        NO_COLOR: "1",
        npm_config_offline: "true",
        npm_config_update_notifier: "false",
      };
      const { exitCode, all } = await execa("sh", ["-ec", script], { cwd, env, reject: false, all: true });
      return `${all}\nexit ${exitCode}`;
    }),
});

const fileOf = (path: string) => readFileSync(join(CHECKOUT, path), "utf8");
const program = fileOf("fixtures/manual/stand_in.py");
const IMPORTS = 'import { expect, test } from "spotcheck/vitest";\n';
const inLocalCloud = `node "${SPOTCHECK}" up -- sh -e commands.sh`;
const without = (start: string, script: string) => script.replace(new RegExp(`^${start}.*`, "m"), "");

const demo = without("npm test", example("npm start"));
test("the demo resumes", async ({ shell }) => {
  // Without its `prestart`, which may reinstall the packages that the other tests are using.
  expect(await shell(CHECKOUT, `npm_config_ignore_scripts=true ${demo}`)).toMatch(/steps agree on.*exit 0$/s);
});

const findings = [example("verify -- python fixtures/frameworks"), example("verify -- python fixtures/manual")];
test.for(findings)("the README's finding %# is found", async (finding, { project, shell }) => {
  const [command = "", ...shown] = finding.split("\n");
  const [script = ""] = /fixtures\S+/.exec(command) ?? [];
  const printed = await shell(await project({ [script]: fileOf(script) }), command.slice(2));
  // Paths, counts and times are the machine's.
  for (const line of shown.filter((each) => !/^ {2}replay|^FAIL/.test(each)))
    expect(printed).toContain(line.split(/…|, and at/)[0]);
  expect(printed).toMatch(/FAIL 1 finding.*exit 1$/s);
});

// `npm run check-package` does the installing.
const firstCommands =
  without("npm install", example("npx spotcheck doctor")) + without("npm install", example("vitest@4 git+file"));
const testFiles = {
  "vitest.config.ts": example("// vitest.config.ts"),
  "readme.test.ts": example("two-host MNIST survives"),
  "first.test.ts": example("// resume.test.ts"),
  "trainer.test.ts": example("dataParallelTrainer({"),
  "loop.py": example("# loop.py"),
  "verify.test.ts": IMPORTS + example("toSurviveEveryCrash"),
  "launcher.test.ts": IMPORTS + example("await launch("),
};
test("every test passes, and so does the one that init writes", async ({ project, shell }) => {
  const root = await project({ ...testFiles, "train.py": program, "mnist.py": program, "data/mnist/digits": "0123" });
  expect(await shell(root, `${firstCommands}\nnpx vitest run`)).toMatch(/Tests +6 passed.*exit 0$/s);
});

const sweeps = [example("--output_dir {checkpoint_dir}"), without("pip install", example("pip install git"))];
test.for(sweeps)("%s passes", async (sweep, { project, shell }) => {
  const root = await project({ "train.py": program.replace("/opt/ml/checkpoints", ".") });
  expect(await shell(root, sweep)).toMatch(/PASS.*exit 0$/s);
});

const up = example("> full.yml") + example("> no-capacity.yml");
const scenario = example("lostReplies:");
const launcher = example("# launch.py");
test("the launcher finds no capacity, and the longer scenario is accepted", async ({ project, shell }) => {
  const root = await project({ "all.yml": scenario, "launch.py": launcher });
  expect(await shell(root, `${up}\nnpx spotcheck up --scenario all.yml true`)).toMatch(
    /(Failed CapacityError.*){2}exit 0$/s,
  );
});

const launchTest = example("# test_launch.py");
withPython("the launcher's pytest test passes", async ({ python, folder }) => {
  const root = await folder({ "test_launch.py": launchTest, "launch.py": launcher });
  expect((await python(root, ["-m", "pytest"])).all).toContain("1 passed");
});

const brokenScript = example("# train.py, with two faults");
const [sweepIt = "", ...itsFindings] = example("--html sweep.html").split("\n");
const fixes = example("+    optimizer.load_state_dict").split("@@\n");
const keepsItFixed = example("# test_train.py");
test("the tutorial's script has its two findings", async ({ project, shell }) => {
  const printed = await shell(await project({ "train.py": brokenScript }), sweepIt.slice(2));
  for (const line of itsFindings) expect(printed).toContain(line.split("…")[0]);
  expect(printed).toMatch(/exit 1$/);
});

withPython("the tutorial's fixes make its test pass", async ({ python, folder, machine }) => {
  const sideOf = (hunk: string, other: string) =>
    hunk.replace(new RegExp(`^[${other}].*\n`, "gm"), "").replace(/^./gm, "");
  const fixed = fixes.reduce((script, hunk) => script.replace(sideOf(hunk, "+"), sideOf(hunk, "-")), brokenScript);
  // pytest and PyTorch are in two environments here.
  const tests = keepsItFixed.replace('"python"', JSON.stringify(machine.python));
  expect((await python(await folder({ "train.py": fixed, "test_train.py": tests }), ["-m", "pytest"])).all).toContain(
    "1 passed",
  );
});

const [warnedProgram, batchScript] = [example("# train.py, which saves when"), example("#SBATCH --time=4")];
const [submitIt = "", ...missedWarning] = example("verify -- sbatch job.sh").split("\n");
const mendedEnd = example('child=$!\nwait "$child"');
test("the SLURM page's script misses its warning, and passes once it is mended", async ({ project, shell }) => {
  const root = await project({ "train.py": warnedProgram, "job.sh": batchScript });
  const printed = await shell(root, submitIt.slice(2));
  for (const line of missedWarning) expect(printed).toContain(line.split("…")[0]);
  expect(printed).toMatch(/FAIL 1 finding.*exit 1$/s);

  writeFileSync(join(root, "job.sh"), batchScript.slice(0, batchScript.indexOf("trap")) + mendedEnd);
  expect(await shell(root, submitIt.slice(2))).toMatch(/PASS.*exit 0$/s);
});

const [watchIt, reportIt] = [example("--stop -- torchrun"), example("--html resumes.html")];
const [stopped, inOneLine] = [example("spotcheck: FAIL diverged"), example("spotcheck.watch(")];
withPython("the watch page's job is stopped, and reported on", async ({ folder, machine, packages }) => {
  const job = fileOf("fixtures/watch/watched_loop.py").replace("range(done + 1, 5000)", "range(done + 1, done + 8)");
  const inHere = (text: string) => text.replaceAll("/shared/run7/", "");
  const cwd = await folder({ "train.py": job, "own.py": inHere(inOneLine) + job });
  const shell = async (script: string) => {
    const env = { PYTHONPATH: packages, PATH: `${dirname(machine.python)}:${process.env.PATH}` };
    const spotcheck = `spotcheck() { node "${SPOTCHECK}" "$@"; }\n`;
    return (await execa("sh", ["-c", spotcheck + inHere(script)], { cwd, env, all: true, reject: false })).all;
  };
  await shell("python own.py .");
  const printed = await shell(watchIt.replace(/torchrun.*/, "python train.py . optimizer"));
  for (const line of stopped.split("\n")) expect(printed).toContain(line.split("…")[0]);
  expect(await shell(reportIt)).toMatch(/FAIL 1 restart: 1 resumed wrongly.*Report: resumes\.html/s);
});

const inImage = example("// in-image.test.ts");
test("a script whose package is only in its image resumes there", { tags: ["containers"] }, async ({
  project,
  shell,
}) => {
  const root = await project({
    "in-image.test.ts": inImage.replace("my-training-image", "spotcheck-training"),
    "train.py": `import sagemaker_training\n${program}`,
  });
  expect(await shell(root, "! python -c 'import sagemaker_training' && npx vitest run")).toMatch(
    /Tests +1 passed.*exit 0$/s,
  );
});

const hostDies = example("// one-host-dies.test.ts");
test("the test of a host that dies passes", async ({ project, shell }) => {
  const root = await project({ "one-host-dies.test.ts": hostDies, "train.py": fileOf("fixtures/counter/counter.py") });
  expect(await shell(root, "npx vitest run")).toMatch(/Tests +1 passed.*exit 0$/s);
});

const judged = example("> interrupted.yml").split("\n");
test("up --check fails the job that starts over", async ({ project, shell }) => {
  const root = await project({
    "launch.py": fileOf("fixtures/clients/spot_jobs.py").replace("sys.argv[1:]", '["starts-over"]'),
  });
  const printed = await shell(root, judged.flatMap((line) => (line.startsWith("$ ") ? line.slice(2) : [])).join("\n"));
  for (const line of judged.filter((each) => !each.startsWith("$ "))) expect(printed).toContain(line.replace(/…$/, ""));
  expect(printed).toMatch(/exit 1$/);
});

const spec = example("resnet:");
const run = example("npx spotcheck run");
test("the spec file is swept and uploaded", async ({ project, shell }) => {
  const root = await project({
    "spotcheck.yml": spec,
    "a.yml": spec,
    "b.yml": "jobs: { other: { command: 'true' } }",
    // The program has no barrier, so a rank that starts late would pick up the other's new save.
    "vision/resnet/train.py": `import os, sys\nif os.environ["OMPI_COMM_WORLD_RANK"] != "0": sys.exit()\n${program}`,
    "commands.sh": `export CLUSTER_HOSTS=a,b OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
python -c "import boto3; boto3.client('s3', 'us-east-1').create_bucket(Bucket='team-bucket')"
${run}`,
  });
  expect(await shell(root, inLocalCloud)).toMatch(/PASS resnet.*s3:\/\/team-bucket.*--hosts a,b.*exit 0$/s);
});

const matrix = example("finetune:");
test("the matrix makes four jobs", async ({ project, shell }) => {
  const root = await project({ "spotcheck.yml": matrix, "train.py": "" });
  expect(await shell(root, "spotcheck run")).toMatch(
    /PASS finetune \(size=small, precision=fp32\).*4 of 4 jobs passed/s,
  );
});

const inCi = example("--changed origin/main");
test("a branch that changes a script runs its test, and leaves a summary", async ({ project, shell }) => {
  const root = await project({ "first.test.ts": testFiles["first.test.ts"], "train.py": program });
  const branch = `unset GITHUB_STEP_SUMMARY; git init -q; git add train.py *.ts *.json; echo node_modules > .gitignore
git -c user.name=t -c user.email=t@t commit -qm main; git update-ref refs/remotes/origin/main HEAD; echo >> train.py`;
  expect(await shell(root, `${branch}\n${inCi}\ncat reports/summary.md`)).toMatch(/tests: PASS.*1 passed.*exit 0$/s);
});

const onAws = example("SPOTCHECK_TARGET=aws");
clouded(
  "the first command for AWS passes the rehearsal, and would not under a local test's timeout",
  { timeout: 600_000 },
  async ({ pretendAws }) => {
    const aws = await pretendAws({ delays: "aws", newAccount: true }, REHEARSAL_SPEED);
    await pushTrainingImage(aws.env);
    const env = { ...WITHOUT_VITEST, ...aws.env, NO_COLOR: "1" };
    const rehearse = (command: string) => execa("sh", ["-ec", command], { cwd: CHECKOUT, env });

    expect((await rehearse(onAws)).stdout).toMatch(/Tests +1 passed \(1\)/);
    await expect(rehearse(withLocalTimeout(onAws))).rejects.toThrow(TIMED_OUT);
  },
);

const budget = example("@spotcheck.failure_budget");
test("the failure budget gives its default", async ({ project, shell }) => {
  const root = await project({
    "spotcheck.py": fileOf("harness/worker/spotcheck.py"),
    "use.py": `import spotcheck\n${budget}\nprint(evaluate())`,
  });
  expect(await shell(root, "python use.py")).toMatch(/^\{\}$.*exit 0$/ms);
});

test("no code block is left out", () => {
  expect(unusedExamples()).toEqual([]);
});
