import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { DescribeTrainingJobCommand } from "@aws-sdk/client-sagemaker";
import { InputError, JobTimeoutError, type Session } from "spotcheck";
import { describe, expect, faults } from "spotcheck/vitest";
import { list } from "tar";
import { failureOf, seenIn, test } from "../fixtures/programs.ts";

const LIST_CHANNELS = `
  import json, os, pathlib
  folders = {name: pathlib.Path(os.environ["SM_CHANNEL_" + name.upper()]) for name in json.loads(os.environ["SM_CHANNELS"])}
  files = {name: sorted(str(p.relative_to(folder)) for p in folder.rglob("*") if p.is_file()) for name, folder in folders.items()}
  print("SAW", json.dumps([os.environ["SM_CURRENT_HOST"], files]))`;

const FOREVER = "import time; print('waiting'); time.sleep(600)";

const statusOf = async ({ clients }: Session, TrainingJobName: string) =>
  (await clients.sagemaker.send(new DescribeTrainingJobCommand({ TrainingJobName }))).TrainingJobStatus;

test("channels are replicated, sharded, or given to one group", async ({ program, upload, folder }) => {
  const data = await upload(
    await folder({ "train/a": "", "train/b": "", "train/deep/c": "", "train2/x": "" }),
    "my data",
  );
  const instanceGroups = ["first", "second"].map((name) => ({ name, instanceType: "ml.c5.xlarge", instanceCount: 1 }));
  const run = await (await program(LIST_CHANNELS, { instanceGroups })).fit({
    all: `${data}/train`,
    shard: { uri: `${data}/train/`, sharded: true },
    one: { uri: `${data}/train/deep/c`, instanceGroups: ["second"], inputMode: "FastFile" },
  });

  expect(data).toMatch(/^s3:\/\/sagemaker-us-west-2-\d{12}\/my data$/);
  const all = ["a", "b", "deep/c", "train2/x"];
  expect(seenIn(run)).toEqual([
    ["algo-1", { all, shard: ["a", "deep/c"] }],
    ["algo-2", { all, shard: ["b"], one: ["c"] }],
  ]);
});

test("the hosts' models and outputs merge into one archive each", async ({ program, session, scratch }) => {
  const job = await program(
    `
    import os
    for folder in "SM_MODEL_DIR", "SM_OUTPUT_DATA_DIR":
        open(os.environ[folder] + "/" + os.environ["SM_CURRENT_HOST"], "w").close()
    print("loss=0.5"); print("loss=0.25")`,
    { instanceCount: 2, metricDefinitions: { loss: "loss=(\\S+)" } },
  );
  const run = await job.fit();

  expect(run.metrics).toEqual({ loss: 0.25 });
  const model = run.description.ModelArtifacts?.S3ModelArtifacts ?? "";
  expect(await session.download(model.replace("/model.tar.gz", ""), scratch)).toEqual([
    "model.tar.gz",
    "output.tar.gz",
  ]);
  for (const archive of ["model.tar.gz", "output.tar.gz"]) {
    const members: string[] = [];
    await list({ file: join(scratch, archive), onReadEntry: ({ path }) => members.push(path) });
    expect(members.sort()).toEqual(["algo-1", "algo-2"]);
  }
});

test("a lone entry point travels without its neighbours, and any request field passes through", async ({
  estimator,
  folder,
}) => {
  const code = await folder({
    "train.py": "import json, os; print('SAW', json.dumps(os.listdir()))",
    "private.txt": "",
  });
  const request = {
    VpcConfig: { Subnets: ["subnet-1"], SecurityGroupIds: ["sg-1"] },
    OutputDataConfig: { KmsKeyId: "key" },
  };
  const run = await estimator({ entryPoint: join(code, "train.py"), request }).fit();

  expect(seenIn(run)).toEqual([["train.py"]]);
  expect(run.name).toMatch(/^train-\d{10}-[0-9a-f]{6}$/);
  expect(run.description).toMatchObject(request);
});

test("secrets reach neither the history nor the error", async ({ program }) => {
  const source = "import os, sys; print(dict(os.environ)); raise ValueError(sys.argv[2])";
  const job = await program(source, {
    environment: { HF_TOKEN: "hf-abcdef" },
    hyperparameters: { api_key: "key-123456" },
  });
  const run = await failureOf(job.fit());
  const { secretAccessKey } = await run.clients.s3.config.credentials();
  const written = (await readFile(run.history.path, "utf8")) + JSON.stringify(run.description.FailureReason);

  expect(written).toContain("'HF_TOKEN': '***'");
  for (const secret of ["hf-abcdef", "key-123456", secretAccessKey]) expect(written).not.toContain(secret);
});

describe("ending a job early", () => {
  test.override({ settings: { stopGraceSeconds: 0.2 } });

  test("the runtime limit stops it, and Stopped is not success", async ({ program }) => {
    const run = await failureOf((await program(FOREVER, { maxRunSeconds: 1 })).fit());
    expect(run.description).toMatchObject({ TrainingJobStatus: "Stopped", SecondaryStatus: "MaxRuntimeExceeded" });
  });

  test("a timeout stops the remote job", async ({ program, session }) => {
    const job = await program(FOREVER, { request: { TrainingJobName: "slow" } });
    await expect(job.fit({}, { timeoutSeconds: 1 })).rejects.toThrow(JobTimeoutError);
    await expect.poll(() => statusOf(session, "slow")).toBe("Stopped");
  });

  test("so does an abort", async ({ program, session }) => {
    const abort = new AbortController();
    const job = await program(FOREVER, { request: { TrainingJobName: "slow" } });
    const fitting = job.fit(
      {},
      { signal: abort.signal, onEvent: (event) => event.type === "output" && abort.abort(new Error("enough")) },
    );
    await expect(fitting).rejects.toThrow("enough");
    await expect.poll(() => statusOf(session, "slow")).toBe("Stopped");
  });

  test("one failing host ends the others", async ({ program }) => {
    const job = await program(`import os\nif os.environ["SM_CURRENT_HOST"] == "algo-2": exit(1)\n${FOREVER}`, {
      instanceCount: 2,
    });
    expect((await failureOf(job.fit())).status).toBe("Failed");
  });
});

test("bad options are refused with the cause, before any job exists", async ({ estimator, upload, program }) => {
  expect(() => estimator({ entryPoint: "a.py", instances: 2 } as never)).toThrow('Unrecognized key: "instances"');
  await expect(estimator({ entryPoint: "nowhere.py" }).fit()).rejects.toThrow("nowhere.py is not a file in");
  await expect(upload("nowhere")).rejects.toThrow(InputError);
  await expect((await program("")).fit({ training: "data/mnist" })).rejects.toThrow("s3://bucket/prefix");
  await expect((await program("")).fit({}, { faults: [faults.spotInterruption({ afterStep: 1 })] })).rejects.toThrow(
    "spot: true",
  );
});
