// @module-tag long

import { join } from "node:path";
import { execa } from "execa";
import { describe, expect } from "spotcheck/vitest";
import { SPOTCHECK } from "../../fixtures/checkout.ts";
import { counterJob } from "../../fixtures/counter/job.ts";
import { onlyLoopback } from "../../fixtures/only-loopback.ts";
import { failureOf, needsSandbox } from "../../fixtures/programs.ts";
import { test as base } from "../../fixtures/user-project.ts";
import { toolPython } from "../../scripts/tools.ts";

const client = (name: string) => join(import.meta.dirname, "../../fixtures/clients", name);
const TRAIN = "print('trained', 6 * 7)";
/** One was given by name, and the other came from `get_execution_role()`. */
const BOTH_ROLES = /:role\/service-role\/Training$.*:role\/service-role\/SageMakerRole$/ms;

const test = base.extend<{
  up: (command: string[], scenario?: string, env?: object) => Promise<{ all: string; exitCode?: number }>;
}>({
  up: ({ folder, machine, skip }, use) =>
    use(async (command, scenario = "", env = {}) => {
      const [unshare = "", ...withOnlyLoopback] = await onlyLoopback(skip);
      const cwd = await folder({ "train.py": TRAIN, "scenario.yml": scenario });
      const options = {
        cwd,
        env: {
          SPOTCHECK_PYTHON: machine.python,
          HOME: cwd,
          XDG_CACHE_HOME: process.env.XDG_CACHE_HOME ?? `${process.env.HOME}/.cache`,
          ...env,
        },
      };
      return execa(
        unshare,
        [...withOnlyLoopback, process.execPath, SPOTCHECK, "up", "--scenario", "scenario.yml", "--", ...command],
        {
          ...options,
          all: true,
          reject: false,
        },
      );
    }),
});

test("boto3 meets a region with no capacity, and trains in the next", async ({ up, machine, folder }) => {
  const code = await folder({ "train.py": TRAIN });
  const { all } = await up(
    [machine.python, client("with_boto3.py"), code],
    "capacity:\n  - region: us-west-2\n    instanceType: ml.g5.xlarge",
    { SPOTCHECK_HOSTS: "process" },
  );
  expect(all).toMatch(
    /us-west-2 CapacityError.*running in a process, not in the image any-image.*trained 42.*eu-west-1 Completed/s,
  );
});

test("the AWS CLI runs a job", async ({ up }) => {
  const { all, exitCode } = await up(["sh", client("with_cli.sh")], "", {
    PATH: `${join(await toolPython("sdk2"), "..")}:${process.env.PATH}`,
  });
  expect({ all, exitCode }).toEqual({ all: expect.stringMatching(/password: made-up.*trained 42/s), exitCode: 0 });
});

test("a spot job of the Python SDK's PyTorch estimator is interrupted and resumes", async ({ up }) => {
  const { all, exitCode } = await up(
    [await toolPython("sdk2"), client("with_sdk2.py"), counterJob().entryPoint],
    "spotInterruptions: [{ afterStep: 5 }]",
  );
  expect({ all, exitCode }).toEqual({ all: expect.stringContaining("Interrupted - "), exitCode: 0 });
  // The SDK follows only as many streams as there are hosts, so the second attempt shows in its status lines alone.
  expect(all).toMatch(/step=5 total=20/);
  expect(all).toMatch(BOTH_ROLES);
});

test("the Python SDK's ModelTrainer runs its own entry point in a sandbox", async ({ up, machine, skip }) => {
  needsSandbox(machine, skip);
  const { all, exitCode } = await up([await toolPython("sdk3"), client("with_sdk3.py"), "."]);
  expect({ all, exitCode }).toEqual({ all: expect.stringContaining("trained 42"), exitCode: 0 });
  expect(all).toMatch(BOTH_ROLES);
});

test("a Python client that ignores the endpoint variables is steered or stopped, behind a proxy too", async ({
  up,
  machine,
}) => {
  const proxy = "http://127.0.0.1:1";
  const { all } = await up([machine.python, client("stubborn.py")], "", {
    http_proxy: proxy,
    https_proxy: proxy,
    no_proxy: "",
    NO_PROXY: "",
  });
  expect(all).toMatch(/^ignoring: http:\/\/127\.0\.0\.1:\d+ 200$/m);
  expect(all).toMatch(/^fips: http:\/\/127\.0\.0\.1:\d+ 200$/m);
  expect(all).toContain("own endpoint: http://127.0.0.1:2/bucket/key");
  expect(all).toContain("proxy for AWS: False");
  expect([...all.matchAll(/^spotcheck up stopped a call to AWS at (\S+),/gm)].map(([, host]) => host)).toEqual([
    "sts.us-west-2.amazonaws.com",
    "sm-pysdk-t-us-west-2.s3.us-west-2.amazonaws.com",
  ]);
  expect(all).toMatch(/let through: data-sets\.s3\.amazonaws\.com\s+let through: example\.invalid/);
});

test("it exits with the command's code, hides the user's AWS settings, and refuses a bad scenario", async ({ up }) => {
  const showProfile = await up(["sh", "-c", 'echo "[$AWS_PROFILE$AWS_SESSION_TOKEN]"; exit 7'], "", {
    AWS_PROFILE: "prod",
    AWS_SESSION_TOKEN: "t",
  });
  expect(showProfile).toMatchObject({ exitCode: 7, all: expect.stringContaining("[]") });
  expect(await up(["true"], "capacty: []")).toMatchObject({
    exitCode: 2,
    all: expect.stringContaining('scenario.yml:1: capacty: unknown field. Did you mean "capacity"?'),
  });
});

test("a job that only its image could run fails with that reason", async ({ program }) => {
  const job = await program("", {
    image: "localhost:1/absent",
    request: { HyperParameters: { sagemaker_program: undefined } as never },
  });
  expect((await failureOf(job.fit())).description.FailureReason).toMatch(/^ClientError: .*only its image could run it/);
});

describe("with requireImage", () => {
  test.override({ settings: { requireImage: true } });

  test("a job cannot pass without its image", async ({ program }) => {
    const run = await failureOf((await program("", { image: "localhost:1/absent" })).fit());
    expect(run.description.FailureReason).toMatch(/^ClientError: The settings forbid a stand-in for the image/);
  });
});

test("an error of up's own shows no secret", async ({ up }) => {
  const { all } = await up(["./missing-hidden-value"], "", { WANDB_KEY: "hidden-value" });
  expect(all).toContain("Cannot start ./missing-***");
  expect(all).not.toContain("hidden-value");
});
