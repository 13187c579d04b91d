// What a first job on a real account depends on.
import { AddTagsCommand, DescribeTrainingJobCommand, UpdateTrainingJobCommand } from "@aws-sdk/client-sagemaker";
import { NoCapacityError, openSession } from "spotcheck";
import { describe, expect } from "spotcheck/vitest";
import { onTestFinished } from "vitest";
import { onPretendedAws, warningsOf } from "../fixtures/pretended-aws.ts";
import { test } from "../fixtures/programs.ts";

test("a job's role is looked up, its image is AWS's own, and an odd instance type is pointed out", async ({
  program,
  session,
}) => {
  const run = await (await program("", { role: "Console", instanceType: "ml.g5.xlrage" })).fit();
  expect(run.description).toMatchObject({
    RoleArn: expect.stringMatching(/:role\/service-role\/Console$/),
    AlgorithmSpecification: {
      TrainingImage: "763104351884.dkr.ecr.us-west-2.amazonaws.com/pytorch-training:2.8.0-gpu-py312",
    },
  });
  expect(warningsOf(run)).toEqual([expect.stringContaining("ml.g5.xlrage. The nearest is ml.g5.xlarge.")]);

  const TrainingJobName = run.name;
  const { sagemaker } = session.clients;
  await sagemaker.send(
    new UpdateTrainingJobCommand({ TrainingJobName, ResourceConfig: { KeepAlivePeriodInSeconds: 0 } }),
  );
  expect((await sagemaker.send(new DescribeTrainingJobCommand({ TrainingJobName }))).ResourceConfig).toMatchObject({
    InstanceCount: 1,
    KeepAlivePeriodInSeconds: 0,
  });
  const Tags = Array.from({ length: 48 }, (_, index) => ({ Key: `größe ${index}`, Value: "" }));
  await expect(
    sagemaker.send(new AddTagsCommand({ ResourceArn: run.description.TrainingJobArn, Tags })),
  ).rejects.toThrow("at most 50 tags");
});

test("AWS's images are used where they are, and not copied", async ({ imageFor, session }) => {
  const xgboost = "246618743249.dkr.ecr.us-west-2.amazonaws.com/sagemaker-xgboost:1.7-1";
  const pytorch = "763104351884.dkr.ecr.us-west-2.amazonaws.com/pytorch-training:2.8.0-cpu-py312";
  expect([await imageFor(xgboost, "eu-west-1"), await imageFor(pytorch, "cn-north-1")]).toEqual([
    "141502667606.dkr.ecr.eu-west-1.amazonaws.com/sagemaker-xgboost:1.7-1",
    "727897471807.dkr.ecr.cn-north-1.amazonaws.com.cn/pytorch-training:2.8.0-cpu-py312",
  ]);
  expect(session.calls()).toEqual({});
});

test("on AWS, a denied look-up falls back and says so, and an image outside ECR is refused before any upload", async ({
  session,
  folder,
  evidenceDir,
}) => {
  const aws = await onPretendedAws(session, { evidenceDir }, "AccessDenied");
  const job = { entryPoint: "train.py", sourceDir: await folder({ "train.py": "" }), role: "Guessed" };

  await expect(aws.estimator({ ...job, image: "pytorch/pytorch:latest" }).fit()).rejects.toThrow("only from ECR");
  expect(session.calls()).toEqual({});
  const run = await aws.estimator(job).fit();
  expect(run.description.RoleArn).toMatch(/:role\/Guessed$/);
  expect(warningsOf(run)).toEqual([expect.stringMatching(/could not be looked up .* Allow iam:GetRole/)]);
});

test("on AWS, a role that does not exist is refused", async ({ session, folder, evidenceDir }) => {
  const aws = await onPretendedAws(session, { evidenceDir }, "NoSuchEntity");
  const job = { entryPoint: "train.py", sourceDir: await folder({ "train.py": "" }) };
  await expect(aws.estimator(job).fit()).rejects.toThrow("no role named SageMakerRole");
});

test("a file-system input is accepted, and fails with what to do instead", async ({ program }) => {
  const FileSystemDataSource = {
    FileSystemId: "fs-0123456789",
    FileSystemType: "EFS",
    FileSystemAccessMode: "ro",
    DirectoryPath: "/data",
  } as const;
  const request = { InputDataConfig: [{ ChannelName: "train", DataSource: { FileSystemDataSource } }] };
  await expect((await program("", { request })).fit()).rejects.toThrow(
    /ended Failed: ClientError: .* cannot mount the EFS file system fs-0123456789 .* upload a sample to S3/,
  );
});

describe("with creates throttled for longer than the SDK tries", () => {
  test.override({
    scenario: { throttling: [{ operation: "CreateTrainingJob", times: 3 }, { operation: "PutImage" }] },
  });

  test("an estimator tries again, and a rule that never fired is found", async ({ program, session, task }) => {
    onTestFinished(() => {
      expect(task.annotations).toMatchObject([{ type: "warning", message: expect.stringContaining("PutImage") }]);
    });
    expect((await (await program("")).fit()).status).toBe("Completed");
    expect(() => expect(session).toHaveFiredEveryRule()).toThrow(/^Never fired: throttling, rule 2, .*PutImage[^\n]*$/);
  });
});

describe("with no instances, which only the message of Starting shows", () => {
  test.override({ scenario: { capacity: [{ outcome: "starting" }] }, settings: { pendingSeconds: 0.2 } });

  test("the job is stopped for lack of capacity", async ({ program, session }) => {
    await expect((await program("")).fit()).rejects.toThrow(NoCapacityError);
    expect(session).toHaveFiredEveryRule();
  });
});

test("a scenario's unknown operation or region is refused, with the nearest", async () => {
  const scenario = { throttling: [{ operation: "CreateTraningJob" }], capacity: [{ region: "us-wset-2" }] };
  await expect(openSession({}, scenario)).rejects.toThrow(/mean "CreateTrainingJob"\?.*mean "us-west-2"\?/s);
});
