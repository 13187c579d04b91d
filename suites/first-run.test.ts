// What a real account does to a job, and the local cloud therefore does too.
import { chmod } from "node:fs/promises";
import { delimiter, dirname, join } from "node:path";
import { DescribeTrainingJobCommand, UpdateTrainingJobCommand } from "@aws-sdk/client-sagemaker";
import { execa } from "execa";
import { NoCapacityError, openSession, type Run } from "spotcheck";
import { describe, expect } from "spotcheck/vitest";
import { SPOTCHECK } from "../fixtures/checkout.ts";
import { onPretendedAws, warningsOf } from "../fixtures/pretended-aws.ts";
import { failureOf, seenIn, test } from "../fixtures/programs.ts";

describe("a new account", () => {
  test.override({ scenario: { newAccount: true } });

  test("runs a job, unless its request asks for Debugger", async ({ program }) => {
    const { description } = await (await program("")).fit();
    expect([description.DebugHookConfig, description.ProfilerConfig]).toEqual([undefined, { DisableProfiler: true }]);
    for (const request of [{ DebugHookConfig: {} }, { ProfilerConfig: { DisableProfiler: false } }])
      await expect((await program("", { request })).fit()).rejects.toThrow("not available to new customers");
  });
});

describe("a job whose instances take longer to prepare than it may wait for them", () => {
  test.override({
    settings: { pendingSeconds: 1 },
    scenario: { delays: { waitingSeconds: 0.01, preparingSeconds: 2.5 } },
  });

  test.for([
    ["Pending", { instanceType: "ml.p4de.24xlarge" }],
    ["Starting", { spot: true }],
  ] as const)("is left to run from %s", async ([Status, options], { session, folder }) => {
    // Not the fixture, which would turn the fault into a skip.
    const run = await session.estimator({ entryPoint: join(await folder({ "t.py": "" }), "t.py"), ...options }).fit();
    const StatusMessage = "Preparing the instances for training";
    expect(run.description.SecondaryStatusTransitions).toContainEqual(
      expect.objectContaining({ Status, StatusMessage }),
    );
  });

  describe("and as long to find", () => {
    test.override({ scenario: { delays: { waitingSeconds: 600 } } });

    test("is stopped", async ({ program }) => {
      await expect((await program("", { spot: true })).fit()).rejects.toThrow(NoCapacityError);
    });
  });
});

describe("with AWS's delays, on a fast clock", () => {
  test.override({ settings: { clockSpeed: 30, timeoutSeconds: 9000 }, scenario: { delays: { logSeconds: 25 } } });

  test("the lines that reach CloudWatch after the job's end are read", async ({ session, folder, evidenceDir }) => {
    const aws = await onPretendedAws(session, { evidenceDir, clockSpeed: 30 });
    const run = await aws.estimator({ entryPoint: join(await folder({ "t.py": "print('SAW 1')" }), "t.py") }).fit();
    expect(seenIn(run)).toEqual([1]);
  });
});

test("AWS itself cannot be sped up", async () => {
  await expect(openSession({ target: "aws", clockSpeed: 2 })).rejects.toThrow("AWS does not run faster");
});

const COUNTS_ITS_JOBS = `
  import json, os, pathlib
  cache = pathlib.Path(os.environ["SAGEMAKER_MANAGED_WARMPOOL_CACHE_DIRECTORY"])
  assert cache == pathlib.Path(os.environ["SM_MODEL_DIR"]).parent / "sagemaker/warmpoolcache"
  print("SAW", json.dumps(sorted(os.listdir(cache))))
  (cache / f"{os.environ['SM_CURRENT_HOST']} {len(os.listdir(cache))}").touch()`;

test("a warm pool keeps each host's cache for a job that matches, until it is let go", async ({ program, session }) => {
  const request = {
    ResourceConfig: { KeepAlivePeriodInSeconds: 6 * 3600 },
    StoppingCondition: { MaxPendingTimeInSeconds: 7200 },
  };
  const job = await program(COUNTS_ITS_JOBS, { instanceCount: 2, request });
  const { sagemaker } = session.clients;
  const poolOf = async ({ name }: Run) =>
    (await sagemaker.send(new DescribeTrainingJobCommand({ TrainingJobName: name }))).WarmPoolStatus;

  const first = await job.fit();
  expect(seenIn(await (await program(COUNTS_ITS_JOBS, { request })).fit())).toEqual([[]]);
  const second = await job.fit();
  expect(seenIn(second)).toEqual([["algo-1 0"], ["algo-2 0"]]);
  expect([await poolOf(first), await poolOf(second)]).toEqual([
    { Status: "Reused", ReusedByJob: second.name },
    { Status: "Available" },
  ]);

  const ResourceConfig = { KeepAlivePeriodInSeconds: 0 };
  await sagemaker.send(new UpdateTrainingJobCommand({ TrainingJobName: second.name, ResourceConfig }));
  expect(await poolOf(second)).toEqual({ Status: "Terminated" });
  expect(seenIn(await job.fit())).toEqual([[], []]);
});

test("a metric pattern that never matched is pointed out, here and on AWS", async ({
  session,
  folder,
  evidenceDir,
}) => {
  const entryPoint = join(await folder({ "t.py": "print('loss: 0.5')" }), "t.py");
  const metricDefinitions = { right: "loss: (\\S+)", wrong: "loss=(\\S+)" };
  for (const each of [session, await onPretendedAws(session, { evidenceDir })]) {
    const run = await each.estimator({ entryPoint, metricDefinitions }).fit();
    expect(warningsOf(run)).toEqual([expect.stringContaining("metric wrong never matched")]);
  }
});

describe.for(["auto", "process"] as const)("with an image mapped to one that cannot be had, and hosts %s", (hosts) => {
  // No image can have this name, so an engine refuses it without asking a registry.
  test.override({ settings: { hosts, images: { "*": "NOT-BUILT" } } });

  test("the job fails, and this machine's Python does not stand in", async ({ program }) => {
    const run = await failureOf((await program("print('SAW 1')")).fit());
    expect(run.description.FailureReason).toMatch(/^ClientError: The images setting .* NOT-BUILT cannot be run/);
    expect(seenIn(run)).toEqual([]);
  });
});

test("an error of the toolkit's own is told without a JavaScript trace", async ({ program }) => {
  const job = await program("", { distribution: "mpi", environment: { PATH: "/nowhere" } });
  const run = await failureOf(job.fit());
  expect(run.description.FailureReason).toMatch(/^AlgorithmError: Framework Error: \nmpirun is not on PATH. To add it/);
  expect(run.logs.filter((line) => /^\s+at |\.js:\d/.test(line))).toEqual([]);
});

test("doctor finds MPI, and says what it lacks", async ({ machine, folder }) => {
  const row = async (python: string) => {
    const env = { SPOTCHECK_PYTHON: python, PATH: dirname(machine.python) + delimiter + process.env.PATH };
    return /^.*MPI jobs.*(\n +To add it.*)?/m.exec(
      (await execa(process.execPath, [SPOTCHECK, "doctor"], { env })).stdout,
    )?.[0];
  };
  const broken = await folder({ python: `#!/bin/sh\ncase "$2" in *executable*) echo "$0" ;; *) exit 1 ;; esac` });
  await chmod(join(broken, "python"), 0o755);

  expect(await row(machine.python)).toMatch(/^yes .*Open MPI.*with mpi4py$/);
  expect(await row(join(broken, "python"))).toMatch(/^no .*cannot import mpi4py\n +To add it: install openmpi/);
});

test("verify --on sagemaker installs requirements.txt", { tags: ["long"] }, async ({ verify, folder }) => {
  const cwd = await folder({
    "requirements.txt": "./vendor",
    "vendor/setup.py": "import setuptools; setuptools.setup(name='needed', version='1', py_modules=['needed'])",
    "vendor/needed.py": "",
    "train.py": `
      import os
      if "TRAINING_JOB_NAME" in os.environ: import needed
      state = os.environ["OUT"] + "/state"
      for step in range(os.path.getsize(state) + 1 if os.path.exists(state) else 1, 7):
          print(f"step={step} loss={1 / step**2}")
          if step == 3: open(state, "w").write("...")`,
  });
  const env = { OUT: "{checkpoint_dir}", PIP_NO_INDEX: "1", PIP_NO_BUILD_ISOLATION: "0" };
  expect(
    await verify({ cwd, command: ["python", "train.py"], env, on: "sagemaker", maxJobs: 12 }),
  ).toSurviveEveryCrash();
});
