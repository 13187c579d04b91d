import { readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "spotcheck/vitest";
import { parse } from "yaml";
import { runBuildspec } from "../fixtures/buildspec.ts";
import { SPOTCHECK } from "../fixtures/checkout.ts";
import { pushTrainingImage } from "../fixtures/images.ts";
import { test } from "../fixtures/running-cloud.ts";

const read = (name: string) => parse(readFileSync(join(import.meta.dirname, "../codebuild", name), "utf8"));

// Needed on AWS, but never seen as a request of their own in this rehearsal.
const IMPLIED = [
  "iam:PassRole",
  "s3:AbortMultipartUpload",
  "s3:DeleteObject",
  "s3:GetObject",
  "sagemaker:AddTags",
  "sagemaker:ListTags",
];

test("the buildspecs' own commands pass against the local cloud, within the IAM policy", async ({
  pretendAws,
  scratch,
}) => {
  const aws = await pretendAws({ capacity: [{ region: "us-west-2" }, { instanceType: "ml.p4de.24xlarge" }] });
  const env = { ...aws.env, SPOTCHECK_IMAGE: await pushTrainingImage(aws.env), STEP_SECONDS: "0.2", REPORTS: scratch };
  const report = (name: string) => readFile(join(scratch, name), "utf8");

  await runBuildspec(read("sagemaker.yml"), env);
  expect(await report("sagemaker.xml")).toMatch(/<testsuites .*tests="1" failures="0"(?!.*<skipped)/s);
  await runBuildspec(read("gpu.yml"), env);
  expect(await report("gpu.xml")).toContain("ml.p4de.24xlarge is scarce");
  const batch = read("batch.yml");
  for (const build of batch.batch["build-list"]) await runBuildspec(batch, { ...env, ...build.env.variables });
  expect((await report("shard-1.xml")) + (await report("shard-2.xml"))).toMatch(/(?=.*resume\.test)(?=.*gpu\.test)/s);

  const allowed: string[] = read("policy.json").Statement.flatMap(
    (statement: { Action: string[] }) => statement.Action,
  );
  expect([...new Set([...(await aws.stop()), ...IMPLIED])].sort()).toEqual(allowed.sort());
});

test.for(["sagemaker.yml", "gpu.yml", "batch.yml"])(
  "%s leaves time for its launches, and then for its clean-up",
  (name) => {
    const { variables } = read(name).env;
    const seconds = (limit: string) => Number(variables[`SPOTCHECK_${limit}_SECONDS`]);
    const waiting = seconds("PENDING") * variables.SPOTCHECK_REGIONS.split(",").length;
    // An interruption on AWS is a second job, with a wait and a runtime of its own.
    const longestTest = seconds("RETRY") + seconds("RETRY_PAUSE") + waiting + 2 * seconds("TIMEOUT");
    expect(variables.TEST_MINUTES * 60).toBeGreaterThan(longestTest);
    expect(read("project.json").timeoutInMinutes).toBeGreaterThanOrEqual(Number(variables.TEST_MINUTES) + 20);
  },
);

const LAUNCHER = `
  const session = await (await import("spotcheck")).openSession();
  await session.estimator({ entryPoint: process.argv[1], baseName: process.env.SPOTCHECK_RUN_ID })
    .fit({}, { onEvent: ({ line }) => line === "up" && console.log(line) });`;

test("spotcheck clean stops what a dead run left, from anywhere, and spares a live one", async ({
  pretendAws,
  folder,
  onTestFinished,
}) => {
  const { env } = await pretendAws({});
  const entryPoint = join(await folder({ "train.py": "import time; print('up'); time.sleep(600)" }), "train.py");
  const start = async (SPOTCHECK_RUN_ID: string) => {
    const options = { env: { ...env, SPOTCHECK_RUN_ID, SPOTCHECK_LEASE_SECONDS: "4" }, reject: false };
    const launcher = execa(process.execPath, ["--input-type=module", "-e", LAUNCHER, entryPoint], options);
    onTestFinished(() => void launcher.kill("SIGKILL"));
    await Promise.race([new Promise((resolve) => launcher.stdout.once("data", resolve)), launcher]);
    return () => launcher.kill("SIGKILL");
  };
  const clean = async (...args: string[]) =>
    (await execa(process.execPath, [SPOTCHECK, "clean", ...args], { env })).stdout;
  await start("live");
  (await start("dead"))();

  await expect.poll(() => clean("--dry-run")).toMatch(/would stop dead-[\w-]+$/);
  expect(await clean()).toMatch(/stopped dead-[\w-]+$/);
  expect(await clean()).toContain("no orphaned jobs");
  expect(await clean("--run", "live")).toMatch(/stopped live-[\w-]+$/);
});
