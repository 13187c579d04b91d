// @module-tag long

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { CreateBucketCommand } from "@aws-sdk/client-s3";
import { ListTrainingJobsCommand } from "@aws-sdk/client-sagemaker";
import {
  eventsOf,
  JobFailedError,
  NoCapacityError,
  QuotaExceededError,
  type Run,
  type Session,
  ThrottledError,
} from "spotcheck";
import { describe, expect } from "spotcheck/vitest";
import { counterJob } from "../../fixtures/counter/job.ts";
import { repositoryIn } from "../../fixtures/images.ts";
import { mnistData, mnistJob } from "../../fixtures/mnist/job.ts";
import { seenIn } from "../../fixtures/programs.ts";
import { test as base, runVitest } from "../../fixtures/user-project.ts";

const regions = ["us-west-2", "us-east-1", "eu-west-1"];
const test = base.extend<{ job: { entryPoint: string } }>({
  job: async ({ folder }, use) =>
    use({
      entryPoint: join(
        await folder({ "train.py": "import json, os; print('SAW', json.dumps(os.environ['AWS_REGION']))" }),
        "train.py",
      ),
    }),
});

/** A clock on which sleeping takes no time. */
function instantClock() {
  const clock = {
    time: 0,
    now: () => clock.time,
    async sleep(milliseconds: number) {
      clock.time += milliseconds;
    },
  };
  return clock;
}
const refusals = (run: Run) =>
  eventsOf(run.history, "status").flatMap(({ status, message }) =>
    status === "Unavailable" ? (message?.split(": ", 2).join(": ") ?? []) : [],
  );
const jobsIn = async (session: Session, region: string) =>
  (await (await session.clientsIn(region)).sagemaker.send(new ListTrainingJobsCommand({ MaxResults: 100 })))
    .TrainingJobSummaries ?? [];

describe("with no capacity in one region and no quota in the next", () => {
  test.override({
    settings: { regions, createRepositories: true },
    scenario: { capacity: [{ region: "us-west-2" }], quotas: [{ region: "us-east-1", limit: 1 }] },
  });

  test("the third trains MNIST from the copied image", async ({ launch, session }) => {
    const home = await repositoryIn(session.clients.ecr, "pytorch-training");
    await home.pushImage("layer", "v1");
    const environment = Object.freeze({ TEAM: "vision" });
    const run = await launch(mnistJob({ image: `${home.uri}:v1`, environment, baseName: "nightly" }), {
      data: { training: mnistData },
    });

    expect(refusals(run)).toEqual(["round 1, us-west-2: NoCapacityError", "round 1, us-east-1: QuotaExceededError"]);
    expect(run.metrics.test_accuracy).toBeGreaterThanOrEqual(0.9);
    expect([run.region, await run.clients.sagemaker.config.region()]).toEqual(["eu-west-1", "eu-west-1"]);
    expect(run.description).toMatchObject({
      TrainingJobName: expect.stringMatching(/^nightly-/),
      AlgorithmSpecification: { TrainingImage: `${home.uri.replace("us-west-2", "eu-west-1")}:v1` },
      Environment: { TEAM: "vision", AWS_REGION: "eu-west-1" },
      InputDataConfig: [
        { DataSource: { S3DataSource: { S3Uri: expect.stringMatching(/^s3:\/\/sagemaker-eu-west-1-/) } } },
      ],
    });
  });
});

describe("when no region ever has room", () => {
  test.override({
    scenario: {
      capacity: [{ region: "us-west-2" }],
      quotas: [{ region: "us-east-1", limit: 0 }],
      throttling: [{ region: "eu-west-1", operation: "CreateTrainingJob" }],
    },
  });

  test("it goes round each minute for twenty, under fresh names, and throws the last try's type", async ({
    launch,
    job,
    session,
  }) => {
    const clock = instantClock();
    const error = await launch(job, { regions: regions.slice(0, 2), clock }).catch((thrown) => thrown);

    expect(error).toBeInstanceOf(QuotaExceededError);
    expect(clock.time).toBe(20 * 60_000);
    expect(error.message.match(/round \d+, us-west-2: NoCapacityError/g)).toHaveLength(21);
    expect(await jobsIn(session, "us-west-2")).toHaveLength(21);
  });

  describe("and there is no time to retry", () => {
    test.override({ settings: { retrySeconds: 0 } });

    test("throttling is a type of its own, and also moves on", async ({ launch, job }) => {
      await expect(launch(job, { regions: ["eu-west-1"] })).rejects.toThrow(ThrottledError);
      await expect(launch(job, { regions: ["eu-west-1", "us-west-2"] })).rejects.toThrow(NoCapacityError);
    });
  });
});

describe("with capacity on the third try", () => {
  test.override({ scenario: { capacity: [{ times: 2 }] } });

  test("a later round gets it", async ({ launch, job }) => {
    expect(refusals(await launch(job, { clock: instantClock() }))).toEqual([
      "round 1, us-west-2: NoCapacityError",
      "round 2, us-west-2: NoCapacityError",
    ]);
  });
});

test("a script that merely says CapacityError has failed, at once", async ({ launch, folder, session }) => {
  const code = await folder({
    "train.py": "import os; open(os.environ['SM_OUTPUT_DIR'] + '/failure', 'w').write('CapacityError: no'); exit(1)",
  });
  await expect(launch({ entryPoint: `${code}/train.py` }, { regions })).rejects.toThrow(JobFailedError);
  expect(await jobsIn(session, "us-east-1")).toEqual([]);
});

test("a region has its own bucket, network, key and inputs, and China can do without the profiler", async ({
  launch,
  job,
  session,
}) => {
  const bucket = `${await session.defaultBucket()}-own`;
  await (await session.clientsIn("cn-north-1")).s3.send(new CreateBucketCommand({ Bucket: bucket }));
  const perRegion = { "cn-north-1": { bucket, subnets: ["subnet-1"], securityGroups: ["sg-1"], kmsKey: "key" } };
  const profiled = { ...job, request: { ProfilerConfig: { ProfilingIntervalInMilliseconds: 500 } } };
  const run = await launch(profiled, { regions: ["cn-north-1"], perRegion, disableProfilerInChina: true });

  expect(run.description).toMatchObject({
    RoleArn: expect.stringMatching(/^arn:aws-cn:iam::\d{12}:role\/service-role\/SageMakerRole$/),
    VpcConfig: { Subnets: ["subnet-1"], SecurityGroupIds: ["sg-1"] },
    OutputDataConfig: { S3OutputPath: `s3://${bucket}/`, KmsKeyId: "key" },
    ProfilerConfig: { DisableProfiler: true },
  });
  const inputs = { ready: await session.upload(job.entryPoint) };
  const home = await launch(profiled, { perRegion: { "us-west-2": { inputs } }, disableProfilerInChina: true });
  expect(home.description).toMatchObject({
    ProfilerConfig: { DisableProfiler: false },
    InputDataConfig: [{ ChannelName: "ready" }],
  });
});

describe("when a job is left pending", () => {
  test.override({
    settings: { pendingSeconds: 0.3 },
    scenario: { capacity: [{ region: "us-west-2", outcome: "pending" }] },
  });

  test("it is stopped, and counts as no capacity", async ({ launch, job, session }) => {
    expect(seenIn(await launch(job, { regions }))).toEqual(["us-east-1"]);
    expect(await jobsIn(session, "us-west-2")).toMatchObject([{ TrainingJobStatus: "Stopped" }]);
  });
});

describe("when the reply to create is lost and polls are throttled", () => {
  test.override({
    scenario: { lostReplies: [{}], throttling: [{ operation: "DescribeTrainingJob", after: 2, times: 4 }] },
  });

  test("one job runs, to its end", async ({ launch, job, session }) => {
    expect((await launch(job, { regions })).region).toBe("us-west-2");
    expect(await jobsIn(session, "us-west-2")).toMatchObject([{ TrainingJobStatus: "Completed" }]);
    expect(session.calls()["sagemaker:CreateTrainingJob"]).toBe(2);
  });
});

describe("when an interrupted job finds its region full", () => {
  test.override({
    scenario: {
      spotInterruptions: [{ region: "us-west-2", afterStep: 5 }],
      capacity: [{ region: "us-west-2", after: 1 }],
    },
  });

  test("its checkpoints move with it", async ({ launch }) => {
    const [steady, moved] = await Promise.all([
      launch(counterJob(), { regions: ["eu-west-1"] }),
      launch(counterJob(), { regions }),
    ]);
    expect(moved.description.CheckpointConfig?.S3Uri).toMatch(/^s3:\/\/sagemaker-us-east-1-/);
    expect(moved).toResumeLike(steady);
  });
});

const SCARCE_SUITE = `
  import { test } from "spotcheck/vitest";
  test.override({ scenario: { capacity: [{}] } });
  const p4de = { name: "big", instanceType: "ml.p4de.24xlarge", instanceCount: 1 };
  test("scarce <group>", ({ launch }) => launch({ entryPoint: "train.py", instanceGroups: [p4de] }));
  test("scarce estimator", ({ estimator }) => estimator({ entryPoint: "train.py", instanceType: p4de.instanceType }).fit());
  test("common", ({ estimator }) => estimator({ entryPoint: "train.py" }).fit());`;

test("a p4de that cannot be had skips its test, with the reason, unless a release gate forbids it", async ({
  project,
  machine,
}) => {
  const root = await project({ "train.py": "", "scarce.test.ts": SCARCE_SUITE });
  const run = async (env: object) => {
    const { all } = await runVitest(root, { SPOTCHECK_PYTHON: machine.python, ...env }, [
      "--reporter=default",
      "--reporter=junit",
      "--outputFile.junit=junit.xml",
    ]);
    return { all, junit: await readFile(join(root, "junit.xml"), "utf8") };
  };

  const { all, junit } = await run({});
  expect(all).toContain("SKIPPED scarce <group>: ml.p4de.24xlarge is scarce and could not be had. NoCapacityError");
  expect(junit).toMatch(/<testsuite .*failures="1" errors="0" skipped="2"/);
  expect(junit).toMatch(
    /<property name="skipped" value="ml.p4de.24xlarge is scarce[^"]*round 1, us-west-2[^"]*CapacityError: Unable/,
  );
  expect(all).toContain("spotcheck skipped:\n  scarce <group>: ml.p4de.24xlarge is scarce");
  expect(junit).not.toContain("round 2");
  expect((await run({ SPOTCHECK_SKIP_SCARCE: "never", SPOTCHECK_RETRY_SECONDS: "0" })).junit).toMatch(
    /<testsuite .*failures="3" errors="0" skipped="0"/,
  );
});
