import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { eventsOf, faults, type History, readHistory } from "spotcheck";
import { expect } from "spotcheck/vitest";
import { SPOTCHECK } from "../fixtures/checkout.ts";
import { s3ServerStartedBy } from "../fixtures/processes.ts";
import { failureOf, test } from "../fixtures/programs.ts";

test.override({ settings: { stopGraceSeconds: 0.1 } });

/** Its restart begins the log afresh, and does not write again the file that the first attempt had put in the model. */
const FORGETFUL = `
  import json, os, time
  base = os.path.dirname(os.environ["SM_MODEL_DIR"])
  def write(path, text):
      with open(f"{base}/{path}", "w") as file: file.write(text)
  if os.path.exists(f"{base}/checkpoints/log.csv"):
      write("checkpoints/log.csv", "step,loss\\n3,0.3\\n")
      write("model/last.json", json.dumps({"w": 0.3}))
      write("output/data/scores.txt", "0.9")
  else:
      write("checkpoints/log.csv", "step,loss\\n1,0.5\\n2,0.4\\n")
      write("model/best.json", json.dumps({"w": 0.4}))
      print("step=2 loss=0.4", flush=True)
      time.sleep(60)`;

/** Runs train.py, and deletes all that the job stored as soon as it has ended. */
const LAUNCHER = `
  import boto3, io, sys, tarfile, time
  s3, sagemaker = boto3.client("s3"), boto3.client("sagemaker")
  s3.create_bucket(Bucket="jobs", CreateBucketConfiguration={"LocationConstraint": s3.meta.region_name})
  code = io.BytesIO()
  with tarfile.open(fileobj=code, mode="w:gz") as tar: tar.add("train.py")
  s3.put_object(Bucket="jobs", Key="code.tar.gz", Body=code.getvalue())
  sagemaker.create_training_job(
      TrainingJobName="job",
      RoleArn="arn:aws:iam::123456789012:role/Training",
      AlgorithmSpecification={"TrainingImage": "image", "TrainingInputMode": "File"},
      HyperParameters={"sagemaker_program": "train.py", "sagemaker_submit_directory": "s3://jobs/code.tar.gz"},
      OutputDataConfig={"S3OutputPath": "s3://jobs"},
      CheckpointConfig={"S3Uri": "s3://jobs/checkpoints"},
      EnableManagedSpotTraining=True,
      ResourceConfig={"InstanceType": "ml.c5.xlarge", "InstanceCount": 1, "VolumeSizeInGB": 10},
      StoppingCondition={"MaxRuntimeInSeconds": int(sys.argv[1]), "MaxWaitTimeInSeconds": 900},
  )
  print("created", flush=True)
  while "TrainingEndTime" not in (job := sagemaker.describe_training_job(TrainingJobName="job")): time.sleep(0.1)
  print(job.get("FailureReason"), flush=True)
  if job["TrainingJobStatus"] == "Failed": sys.exit(1)
  for each in s3.list_objects_v2(Bucket="jobs")["Contents"]: s3.delete_object(Bucket="jobs", Key=each["Key"])`;

const up = (cwd: string, python: string, seconds: number, flags: string[]) =>
  execa(process.execPath, [SPOTCHECK, "up", ...flags, "--", python, "launch.py", String(seconds)], {
    cwd,
    env: { SPOTCHECK_PYTHON: python, SPOTCHECK_STOP_GRACE_SECONDS: "0.1" },
    reject: false,
  });

const historyIn = async (cwd: string) =>
  readHistory(JSON.parse(await readFile(join(cwd, "r.json"), "utf8")).jobs[0].history);

function expectFilesOfForgetful(history: History): void {
  expect(eventsOf(history, "artifact")).toMatchObject([
    { attempt: 1, path: "/opt/ml/model/best.json", isShipped: true },
    { attempt: 2, path: "/opt/ml/checkpoints/log.csv", inState: true },
    { attempt: 2, path: "/opt/ml/model/last.json", isShipped: true, values: [{ name: "w" }] },
    { attempt: 2, path: "/opt/ml/output/data/scores.txt", inState: false },
  ]);
  expect(eventsOf(history, "save-read")).toMatchObject([{ attempt: 2, path: "log.csv" }]);
  expect(eventsOf(history, "rows-gone")).toMatchObject([{ attempt: 2, file: "log.csv", had: 2, count: 2 }]);
}

function expectStopAtTimeLimit(history: History): void {
  const limit = eventsOf(history, "status").find(({ status }) => status === "MaxRuntimeExceeded");
  expect(eventsOf(history, "run-ended")).toMatchObject([
    { status: "Stopped", reason: "MaxRuntimeExceeded", at: expect.closeTo(limit?.at ?? 0, -1) },
  ]);
}

test("a job's history has its model, its output and the rows that it lost", async ({ program }) => {
  const job = await program(FORGETFUL, { spot: true });
  expectFilesOfForgetful((await job.fit({}, { faults: [faults.spotInterruption({ afterStep: 2 })] })).history);
});

test("so has one that up finds, although its launcher deletes them", async ({ folder, machine }) => {
  const scenario = "spotInterruptions: [{ afterStep: 2 }]";
  const cwd = await folder({ "train.py": FORGETFUL, "launch.py": LAUNCHER, "s.yml": scenario });
  await up(cwd, machine.python, 600, ["--scenario", "s.yml", "--json", "r.json"]);
  expectFilesOfForgetful(await historyIn(cwd));
});

test("a stop at the time limit is told by fields, and by SageMaker's clock", async ({ program, folder, machine }) => {
  const sleeper = "import time; time.sleep(60)";
  const cwd = await folder({ "train.py": sleeper, "launch.py": LAUNCHER });
  const job = await program(sleeper, { maxRunSeconds: 1 });
  const [run] = await Promise.all([failureOf(job.fit()), up(cwd, machine.python, 1, ["--json", "r.json"])]);
  expectStopAtTimeLimit(run.history);
  expectStopAtTimeLimit(await historyIn(cwd));
});

test("up exits 2 when its S3 server dies, and blames no job", async ({ folder, machine }) => {
  const train = 'import os, time; time.sleep(4); open(os.environ["SM_MODEL_DIR"] + "/model", "w").close()';
  const running = up(await folder({ "train.py": train, "launch.py": LAUNCHER }), machine.python, 600, ["--check"]);
  await Promise.race([once(running.stdout, "data"), running]);
  process.kill(s3ServerStartedBy(running.pid as number), "SIGKILL");
  const { exitCode, stdout, stderr } = await running;
  expect(stderr).toMatch(/spotcheck: This machine failed, so no job is judged. The S3 server at \S+ stopped answering/);
  expect(stdout).toContain("InternalServerError: The S3 server at");
  expect([exitCode, stderr.includes("FAIL")]).toEqual([2, false]);
});
