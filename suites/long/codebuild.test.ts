// @module-tag long

import { readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { execa } from "execa";
import { expect } from "spotcheck/vitest";
import { type TestContext, vi } from "vitest";
import { parse } from "yaml";
import { runBuildspec } from "../../fixtures/buildspec.ts";
import { CHECKOUT, SPOTCHECK } from "../../fixtures/checkout.ts";
import { pushTrainingImage } from "../../fixtures/images.ts";
import { test } from "../../fixtures/running-cloud.ts";
import { apiModelsOf } from "../../fixtures/traffic/api-models.ts";
import { breachesOf } from "../../fixtures/traffic/constraints.ts";
import { mismatches } from "../../fixtures/traffic/permissions.ts";

const textOf = (name: string) => readFileSync(join(CHECKOUT, "codebuild", name), "utf8");
const read = (name: string) => parse(textOf(name));

const LAUNCHER = `
  const session = await (await import("spotcheck")).openSession();
  const saving = { spot: true, hyperparameters: { out: "/opt/ml/checkpoints" } };
  await session.estimator({ ...saving, entryPoint: process.argv[1], baseName: process.env.SPOTCHECK_RUN_ID.replace(":", "-") })
    .fit({}, { onEvent: ({ line }) => line === "up" && console.log(line) });`;

/** Runs until it is stopped, and has the platform upload a checkpoint and delete it again. */
const ENDLESS = {
  "train.py": `
    import pathlib, sys, time
    print("up")
    checkpoint = pathlib.Path(sys.argv[2], "latest")
    while True:
        for change in checkpoint.touch, checkpoint.unlink:
            change()
            time.sleep(1)`,
};

/** Launches the job of that folder from another process, and returns the function that kills the process. */
async function launchFrom(folder: string, env: object, onTestFinished: TestContext["onTestFinished"]) {
  const args = ["--input-type=module", "-e", LAUNCHER, join(folder, "train.py")];
  const launcher = execa(process.execPath, args, { env: { ...env }, reject: false });
  onTestFinished(() => void launcher.kill("SIGKILL"));
  await Promise.race([new Promise((resolve) => launcher.stdout.once("data", resolve)), launcher]);
  return () => launcher.kill("SIGKILL");
}

test("the buildspecs' own commands pass against the local cloud, and need exactly what the policies allow", {
  timeout: 600_000,
}, async ({ pretendAws, scratch, folder, machine, onTestFinished }) => {
  const aws = await pretendAws({ capacity: [{ region: "us-west-2" }, { instanceType: "ml.p4de.24xlarge" }] }, 20);
  const env = {
    ...aws.env,
    SPOTCHECK_IMAGE: await pushTrainingImage(aws.env),
    SPOTCHECK_ROLE: "TeamTraining",
    REPORTS: scratch,
  };
  const report = (name: string) => readFile(join(scratch, name), "utf8");

  // An earlier try of the same build left this job, which the clean-up must stop.
  const withRoom = {
    ...env,
    SPOTCHECK_CLOCK_SPEED: "1",
    SPOTCHECK_TIMEOUT_SECONDS: "20000",
    SPOTCHECK_PYTHON: machine.python,
    SPOTCHECK_REGION: "us-east-1",
    SPOTCHECK_IMAGE: env.SPOTCHECK_IMAGE.replace("us-west-2", "us-east-1"),
  };
  (await launchFrom(await folder(ENDLESS), { ...withRoom, SPOTCHECK_RUN_ID: "spotcheck:rehearsal" }, onTestFinished))();

  await runBuildspec(read("sagemaker.yml"), env);
  expect(await report("sagemaker.xml")).toMatch(/<testsuites .*tests="1" failures="0"(?!.*<skipped)/s);
  await runBuildspec(read("gpu.yml"), env);
  expect(await report("gpu.xml")).toContain("ml.p4de.24xlarge is scarce");
  const bucket = `sagemaker-us-east-1-${env.SPOTCHECK_IMAGE.match(/\d{12}/)?.[0] ?? "123456789012"}`;
  const forTheSweep = { SWEEP_URI: `s3://${bucket}/sweeps`, CODEBUILD_RESOLVED_SOURCE_VERSION: "0a1b2c" };
  const done: string[] = [];
  for (const build of read("batch.yml").batch["build-graph"]) {
    expect(done).toEqual(expect.arrayContaining(build["depend-on"] ?? []));
    done.push(build.identifier);
    // These hold the two stages that have just run. rehearsal.test.ts runs them as shards.
    if (build.env.variables.SHARD) continue;
    await runBuildspec(read(basename(build.buildspec)), { ...env, ...forTheSweep, ...build.env.variables });
  }
  expect(await report("sweep.xml")).toMatch(/failures="0" errors="0".*No findings at \d+ crash points/s);

  await execa(process.execPath, [join(CHECKOUT, "fixtures/clients/with_spotcheck.mjs"), scratch], { env: withRoom });

  const { calls, needed } = await aws.stop();
  const filledIn = (name: string) =>
    parse(
      textOf(name)
        .replaceAll("IMAGE_REPOSITORY", "training")
        .replaceAll("JOB_ROLE_ARN", "arn:aws:iam::ACCOUNT_ID:role/service-role/TeamTraining"),
    );
  const neededBy = (who: string) => needed.filter(({ of }) => of === who);
  expect.soft(mismatches(filledIn("policy.json"), neededBy("caller"))).toEqual({ denied: [], unused: [] });
  expect.soft(mismatches(filledIn("job-policy.json"), neededBy("job"))).toEqual({ denied: [], unused: [] });
  const actions = new Set(neededBy("caller").map(({ action }) => action));
  // An upload in parts needs this only when it fails.
  actions.delete("s3:AbortMultipartUpload");
  expect(calls).toEqual([...actions].sort());
});

/** An interruption on AWS is a second job, with a wait and a runtime of its own. */
function longestTestSeconds(variables: Record<string, string>): number {
  const seconds = (limit: string) => Number(variables[`SPOTCHECK_${limit}_SECONDS`]);
  const waiting = seconds("PENDING") * String(variables.SPOTCHECK_REGIONS).split(",").length;
  return seconds("RETRY") + seconds("RETRY_PAUSE") + waiting + 2 * seconds("TIMEOUT");
}

test.for(["sagemaker.yml", "gpu.yml", "batch.yml"])(
  "%s leaves time for its launches, and then for its clean-up",
  (name) => {
    const { variables } = read(name).env;
    expect(variables.TEST_MINUTES * 60).toBeGreaterThan(longestTestSeconds(variables));
    expect(read("project.json").timeoutInMinutes).toBeGreaterThanOrEqual(Number(variables.TEST_MINUTES) + 20);
  },
);

test("each build writes a summary, and keeps it with the index of its pages", () => {
  for (const name of ["local.yml", "sagemaker.yml", "gpu.yml", "batch.yml", "sweep.yml"]) {
    const { env, artifacts } = read(name);
    expect(env.variables.SPOTCHECK_SUMMARY).toBe("reports/summary.md");
    expect(artifacts.files).toEqual([".spotcheck/**/*", "reports/*"]);
  }
  for (const { steps } of Object.values<{ steps: Step[] }>(read("github-actions.yml").jobs))
    expect(steps.find(({ run }) => run?.includes("vitest"))?.run).toContain('SPOTCHECK_SUMMARY="$GITHUB_STEP_SUMMARY"');
});

test("the project is one that CodeBuild takes, keeps the evidence, and can run a batch", async ({ machine }) => {
  const project = read("project.json");
  const codebuild = (await apiModelsOf(machine.python))("codebuild");
  expect(breachesOf(codebuild, codebuild.operations.CreateProject?.input, project, "project")).toEqual([]);
  expect(project.artifacts.type).toBe("S3");
  expect(textOf("build-policy.json")).toContain(`arn:aws:s3:::${project.artifacts.location}/*`);
  expect(project.buildBatchConfig.timeoutInMins).toBeGreaterThan(project.timeoutInMinutes);
  expect(textOf("batch-policy.json")).toContain(`:project/${project.name}"`);
});

interface Step {
  run?: string;
  uses?: string;
  if?: string;
  with?: Record<string, unknown>;
  "timeout-minutes"?: number;
}

test("the GitHub workflow fits a role's default session of an hour, and keeps its evidence", () => {
  const { local, sagemaker } = read("github-actions.yml").jobs;
  const steps: Step[] = sagemaker.steps;
  const tests = steps.findIndex(({ run }) => run?.includes("vitest"));
  const logins = steps.filter(({ uses }) => uses?.includes("configure-aws-credentials"));
  expect(logins.map((step) => step.with?.["role-duration-seconds"] ?? 3600)).toEqual([3600, 3600]);
  expect([steps[tests - 1], steps[tests + 1]]).toEqual(logins);
  expect(steps[tests]?.["timeout-minutes"]).toBeLessThan(60);
  expect(steps[tests]?.["timeout-minutes"]).toBeGreaterThan(longestTestSeconds(sagemaker.env) / 60);
  for (const job of [local, sagemaker])
    expect(job.steps.at(-1)).toMatchObject({ if: "always()", with: { "include-hidden-files": true } });
});

test("the training image comes from AWS's own mirror, with what the toolkit needs for MPI", () => {
  const recipe = textOf("../containers/training/Dockerfile");
  expect(recipe).toMatch(/^ARG BASE=public\.ecr\.aws\//m);
  for (const name of ["openmpi-bin", "openssh-server", "mpi4py"]) expect(recipe).toContain(name);
});

test("the suites may use a machine's own role on AWS, and only there", async ({ onTestFinished }) => {
  onTestFinished(() => void vi.unstubAllEnvs());
  const envFor = async (target: string) => {
    vi.stubEnv("SPOTCHECK_TARGET", target);
    vi.resetModules();
    // The config would build the package again.
    vi.doMock("node:child_process", async (original) => ({ ...(await original()), execFileSync: () => {} }));
    return (await import("../../vitest.config.ts")).default.test?.env;
  };
  expect(await envFor("aws")).not.toHaveProperty("AWS_EC2_METADATA_DISABLED");
  expect(await envFor("local")).toHaveProperty("AWS_EC2_METADATA_DISABLED", "true");
});

test("spotcheck clean stops what a dead run left, from anywhere, and spares a live one", async ({
  pretendAws,
  folder,
  scratch,
  onTestFinished,
}) => {
  const { env } = await pretendAws({});
  const program = await folder(ENDLESS);
  // Not the region that the clean-up's own settings name.
  const start = (SPOTCHECK_RUN_ID: string) =>
    launchFrom(
      program,
      { ...env, SPOTCHECK_RUN_ID, SPOTCHECK_REGION: "ap-south-1", SPOTCHECK_LEASE_SECONDS: "8" },
      onTestFinished,
    );
  // It also reports what dead runs left in its working and temporary folders, so it shares neither with other tests.
  const apart = { cwd: scratch, env: { ...env, TMPDIR: scratch } };
  const clean = async (...args: string[]) =>
    (await execa(process.execPath, [SPOTCHECK, "clean", ...args], apart)).stdout;
  await start("live");
  (await start("dead"))();

  const left = /^ap-south-1: left live-[\w-]+ running, since its lease is live .* --run live$/m;
  await expect.poll(() => clean("--dry-run")).toMatch(/^ap-south-1: would stop dead-[\w-]+$/m);
  expect(await clean()).toMatch(/^ap-south-1: stopped dead-[\w-]+$/m);
  expect((await clean()).split("\n")).toEqual(["us-west-2: no orphaned jobs", expect.stringMatching(left)]);
  expect(await clean("--run", "live")).toMatch(/^ap-south-1: stopped live-[\w-]+$/m);
});
