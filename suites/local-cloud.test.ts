import {
  DescribeLogStreamsCommand,
  FilterLogEventsCommand,
  GetLogEventsCommand,
} from "@aws-sdk/client-cloudwatch-logs";
import { ListBucketsCommand, S3Client } from "@aws-sdk/client-s3";
import {
  CreateTrainingJobCommand,
  type CreateTrainingJobRequest,
  DescribeTrainingJobCommand,
  ListEndpointsCommand,
  ListTrainingJobsCommand,
  SageMakerClient,
  StopTrainingJobCommand,
} from "@aws-sdk/client-sagemaker";
import { GetCallerIdentityCommand, GetSessionTokenCommand } from "@aws-sdk/client-sts";
import { describe, expect } from "spotcheck/vitest";
import { failureOf, test } from "../fixtures/programs.ts";

const valid: CreateTrainingJobRequest = {
  TrainingJobName: "job",
  RoleArn: "arn:aws:iam::123456789012:role/Training",
  AlgorithmSpecification: { TrainingInputMode: "File", TrainingImage: "example:latest" },
  OutputDataConfig: { S3OutputPath: "s3://bucket/output" },
  ResourceConfig: { InstanceType: "ml.c5.xlarge", InstanceCount: 1, VolumeSizeInGB: 1 },
  StoppingCondition: { MaxRuntimeInSeconds: 60 },
};
const channel = (S3Uri: string) => [
  { ChannelName: "a", DataSource: { S3DataSource: { S3DataType: "S3Prefix", S3Uri } } },
];
const refusal = (name: string, text: string) => ({ name, message: expect.stringContaining(text) });

test("CreateTrainingJob validates as SageMaker does", async ({ session }) => {
  const cases: [object, string][] = [
    [
      { TrainingJobName: "under_score" },
      "1 validation error detected: Value 'under_score' at 'trainingJobName' failed to satisfy constraint: Member must satisfy regular expression",
    ],
    [{ TrainingJobName: "a".repeat(64) }, "have length less than or equal to 63"],
    [{ RoleArn: "SageMakerRole" }, "at 'roleArn'"],
    [
      { OutputDataConfig: undefined },
      "Value null at 'outputDataConfig' failed to satisfy constraint: Member must not be null",
    ],
    [{ HyperParameters: { a: "x".repeat(2501) } }, "less than or equal to 2500"],
    [
      { HyperParameters: Object.fromEntries(Array.from({ length: 101 }, (_, key) => [key, ""])) },
      "less than or equal to 100",
    ],
    [{ Environment: { "1BAD": "" } }, "[a-zA-Z_][a-zA-Z0-9_]*"],
    [{ InputDataConfig: [] }, "greater than or equal to 1"],
    [{ InputDataConfig: channel("s3://nowhere/data") }, 'No S3 objects found under S3 URL "s3://nowhere/data"'],
    [{ ResourceConfig: { InstanceCount: 1 } }, "needs InstanceType and InstanceCount, or InstanceGroups"],
    [{ EnableManagedSpotTraining: true }, "Invalid MaxWaitTimeInSeconds"],
    [{ StoppingCondition: { MaxPendingTimeInSeconds: 60 } }, "greater than or equal to 1800"],
    [{ ResourceConfig: { ...valid.ResourceConfig, KeepAlivePeriodInSeconds: 21_601 } }, "less than or equal to 21600"],
    [{ Tags: [{ Key: "a,b", Value: "" }] }, "at 'tags.1.member.key'"],
  ];
  for (const [change, text] of cases) {
    const creating = session.clients.sagemaker.send(new CreateTrainingJobCommand({ ...valid, ...change }));
    await expect(creating).rejects.toMatchObject(refusal("ValidationException", text));
  }
});

test("names stay taken, and ended or unknown jobs are refused", async ({ session, program }) => {
  const { sagemaker } = session.clients;
  await (await program("", { request: { TrainingJobName: "job" } })).fit();

  await expect(sagemaker.send(new CreateTrainingJobCommand(valid))).rejects.toMatchObject(
    refusal("ResourceInUse", "training-job/job"),
  );
  await expect(sagemaker.send(new StopTrainingJobCommand(valid))).rejects.toMatchObject(
    refusal("ValidationException", "in status Completed"),
  );
  const describing = sagemaker.send(new DescribeTrainingJobCommand({ TrainingJobName: "other" }));
  await expect(describing).rejects.toMatchObject(refusal("ValidationException", "Requested resource not found."));
});

test("ListTrainingJobs filters by status after it cuts the page", async ({ session, program }) => {
  await failureOf((await program("exit(1)", { baseName: "a" })).fit());
  const completed = await (await program("", { baseName: "b" })).fit();
  const page = (NextToken?: string) =>
    session.clients.sagemaker.send(
      new ListTrainingJobsCommand({
        SortBy: "Name",
        SortOrder: "Ascending",
        MaxResults: 1,
        StatusEquals: "Completed",
        NextToken,
      }),
    );

  const first = await page();
  const second = await page(first.NextToken);
  expect(first.TrainingJobSummaries).toEqual([]);
  expect(second.TrainingJobSummaries).toMatchObject([{ TrainingJobName: completed.name }]);
  expect(second.NextToken).toBeUndefined();
});

describe("StopTrainingJob", () => {
  test.override({ settings: { forwardSigterm: true, stopGraceSeconds: 2 } });

  test("sends SIGTERM, then SIGKILL, and keeps a model saved in between", async ({ session, program, stored }) => {
    const job = await program(
      `
      import os, signal, time
      signal.signal(signal.SIGTERM, lambda *_: open(os.environ["SM_MODEL_DIR"] + "/last", "w").close())
      print("ready")
      time.sleep(600)`,
      { request: { TrainingJobName: "job", OutputDataConfig: { CompressionType: "NONE" } } },
    );
    const stop = () => session.clients.sagemaker.send(new StopTrainingJobCommand(valid));
    const run = await failureOf(
      job.fit({}, { onEvent: (event) => event.type === "output" && event.line === "ready" && stop() }),
    );

    expect(run.description.SecondaryStatusTransitions?.map(({ Status }) => Status).slice(-3)).toEqual([
      "Training",
      "Stopping",
      "Stopped",
    ]);
    expect(await stored(run.description.ModelArtifacts?.S3ModelArtifacts ?? "")).toEqual({ last: "" });
  });
});

test("logs are paged in both directions, and filtered", async ({ session: { clients }, program }) => {
  const logGroupName = "/aws/sagemaker/TrainingJobs";
  await expect(clients.logs.send(new DescribeLogStreamsCommand({ logGroupName }))).rejects.toMatchObject({
    name: "ResourceNotFoundException",
  });
  const run = await (await program("for n in range(12000): print('line', n)")).fit();
  const [stream] = (await clients.logs.send(new DescribeLogStreamsCommand({ logGroupName }))).logStreams ?? [];
  const read = (query: object) =>
    clients.logs.send(new GetLogEventsCommand({ logGroupName, logStreamName: stream?.logStreamName, ...query }));

  expect(run.logs.filter((line) => line.startsWith("line "))).toHaveLength(12_000);
  expect(stream?.logStreamName).toMatch(new RegExp(`^${run.name}/algo-1-\\d{10}$`));
  expect((await read({ startFromHead: true })).events).toHaveLength(10_000);
  const last = await read({ limit: 2 });
  expect(last.events?.[0]?.message).toBe("line 11999");
  expect((await read({ limit: 1, nextToken: last.nextBackwardToken })).events?.[0]?.message).toBe("line 11998");
  expect(await read({ nextToken: last.nextForwardToken })).toMatchObject({
    events: [],
    nextForwardToken: last.nextForwardToken,
  });
  const found = await clients.logs.send(new FilterLogEventsCommand({ logGroupName, filterPattern: '"line 9999"' }));
  expect(found.events).toMatchObject([{ message: "line 9999" }]);
});

test("it knows the caller, and says what it lacks", async ({ session: { clients } }) => {
  expect((await clients.sts.send(new GetCallerIdentityCommand())).Account).toMatch(/^\d{12}$/);
  await expect(clients.sagemaker.send(new ListEndpointsCommand())).rejects.toThrow(
    "has no SageMaker operation ListEndpoints. It has: CreateTrainingJob",
  );
  await expect(clients.sts.send(new GetSessionTokenCommand())).rejects.toThrow("has no sts operation GetSessionToken");
});

test("it refuses any credentials but the run's", async ({ session: { clients, region } }) => {
  const { hostname, port } = (await clients.sagemaker.config.endpoint?.()) ?? {};
  const { accessKeyId, secretAccessKey } = await clients.sagemaker.config.credentials();
  const endpoint = `http://${hostname}:${port}`;

  expect((await fetch(endpoint, { method: "POST", body: "{}" })).status).toBe(403);
  for (const credentials of [
    { accessKeyId: "AKIAOTHER", secretAccessKey },
    { accessKeyId, secretAccessKey: "guess" },
  ]) {
    const listing = new SageMakerClient({ endpoint, region, credentials }).send(new ListTrainingJobsCommand());
    await expect(listing).rejects.toMatchObject({ $metadata: { httpStatusCode: 403 } });
  }
  const stranger = new S3Client({ endpoint, region, credentials: { accessKeyId, secretAccessKey: "guess" } });
  await expect(stranger.send(new ListBucketsCommand())).rejects.toMatchObject({ $metadata: { httpStatusCode: 403 } });
});
