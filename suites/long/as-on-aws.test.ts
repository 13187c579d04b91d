// @module-tag long
// What a job prints and sees on SageMaker, and so in the local cloud.

import { delimiter, dirname } from "node:path";
import { FilterLogEventsCommand } from "@aws-sdk/client-cloudwatch-logs";
import { execa } from "execa";
import { eventsOf, type Run, type VerifyOptions } from "spotcheck";
import { describe, expect } from "spotcheck/vitest";
import { SPOTCHECK } from "../../fixtures/checkout.ts";
import { warningsOf } from "../../fixtures/pretended-aws.ts";
import { seenIn, test } from "../../fixtures/programs.ts";

const stepsOf = (run: Run) => eventsOf(run.history, "step").map(({ step }) => step);

test("CloudWatch has control characters escaped, and a run has plain text", async ({ program, session }) => {
  const source = `
    print("[0]\\ttrain-rmse:0.5", flush=True)
    print("\\rstep=1 loss=0.3\\rstep=2 loss=0.2\\n", end="", flush=True)`;
  const metricDefinitions = { forAws: "#011train-rmse:(\\S+)", plain: "\\ttrain-rmse:(\\S+)", bar: "loss=([0-9.]+)" };
  const run = await (await program(source, { metricDefinitions })).fit();
  const { events = [] } = await session.clients.logs.send(
    new FilterLogEventsCommand({ logGroupName: "/aws/sagemaker/TrainingJobs" }),
  );

  expect(events.map(({ message }) => message)).toEqual(
    expect.arrayContaining(["[0]#011train-rmse:0.5", "step=1 loss=0.3#015step=2 loss=0.2"]),
  );
  expect(run.logs).toEqual(expect.arrayContaining(["[0]\ttrain-rmse:0.5", "step=1 loss=0.3", "step=2 loss=0.2"]));
  expect(run.metrics).toEqual({ forAws: 0.5, plain: 0.5, bar: 0.2 });
  expect(warningsOf(run)).toEqual([expect.stringContaining("metric plain would not match on AWS")]);
});

test("the toolkit's banner is printed and is no step, and values that a shell would split are named", async ({
  program,
}) => {
  const hyperparameters = { batch: 1, step: 7, loss: 0.5, title: "run one", note: "", api_key: "hunter2hunter2" };
  const run = await (await program('print("step=1 loss=2")', { hyperparameters })).fit();

  expect(run.logs.join("\n")).toMatch(
    /toolkit INFO {5}Invoking user script\nTraining Env:\n\{.*\nSM_HPS=\{"api_key":"\*\*\*","batch":1,.*\nstep=1 loss=2\n\S+ \S+ sagemaker-training-toolkit INFO {5}Reporting training SUCCESS$/s,
  );
  expect(stepsOf(run)).toEqual([1]);
  expect(warningsOf(run)).toEqual([expect.stringContaining("drop the value of title, note.")]);
});

/** Saves, waits for the upload, and then does something with each name in the folder. */
const afterAnUpload = (action: string) => `
  import json, os, time
  config = os.path.join(os.environ["SM_INPUT_CONFIG_DIR"], "checkpointconfig.json")
  os.chdir(json.load(open(config))["LocalPath"])
  open("3", "w").write("{}")
  for _ in range(40):
      if os.path.exists("3.sagemaker-uploaded"): break
      time.sleep(0.05)
  for name in sorted(os.listdir()): ${action}`;
const LISTS = afterAnUpload("print('SAW', json.dumps(name))");

test("upload markers lie beside the checkpoints, and are not uploaded", async ({ program, stored }) => {
  const run = await (await program(LISTS, { spot: true })).fit();
  expect(seenIn(run)).toEqual(["3", "3.sagemaker-uploaded"]);
  expect(await stored(run.description.CheckpointConfig?.S3Uri ?? "")).toEqual({ 3: "{}" });
});

test.for([
  ["int(name)", "Its output names 3.sagemaker-uploaded."],
  ["json.load(open(name))", "The program read 3.sagemaker-uploaded."],
])("a job that fails on a marker in %s is told so", async ([action, told], { program }) => {
  const fitting = (await program(afterAnUpload(action as string), { spot: true })).fit();
  await expect(fitting).rejects.toThrow(`${told} SageMaker's uploader puts`);
  await expect(fitting).rejects.not.toThrow("SM_HOSTS");
});

describe("with uploadMarkers off", () => {
  test.override({ settings: { uploadMarkers: false } });

  test("there are none", async ({ program }) => {
    expect(seenIn(await (await program(LISTS, { spot: true })).fit())).toEqual(["3"]);
  });
});

const pruning = (names: string) => `
import json, os, sys
assert json.load(open(os.environ["SM_INPUT_CONFIG_DIR"] + "/checkpointconfig.json"))["LocalPath"] == sys.argv[1]
os.chdir(sys.argv[1])
def saved(): return sorted(int(name) for name in os.listdir() if ${names})
for step in range(max(saved(), default=0) + 1, 7):
    print(f"step={step} loss={1 / step**2}")
    open(str(step), "w").close()
    for old in saved()[:-2]: os.remove(str(old))`;

test("verify --sagemaker shows a program the markers, and names them", async ({ verify, folder }) => {
  const sweep = async (source: string, options?: Partial<VerifyOptions>) => {
    const cwd = await folder({ "train.py": source });
    return verify({ command: ["python", "train.py", "{checkpoint_dir}"], cwd, sagemaker: true, ...options });
  };
  await expect(sweep(pruning("True"))).rejects.toThrow(/holds 1\.sagemaker-uploaded .* --no-upload-markers/);
  expect(await sweep(pruning("True"), { uploadMarkers: false })).toSurviveEveryCrash();
  expect(await sweep(pruning("name.isdigit()"))).toSurviveEveryCrash();
});

test("--on sagemaker outlasts throttled creates, and passes on a long command word for word", async ({
  folder,
  machine,
}) => {
  const words = ['it\'s "$HOME" `x` é😀\n', "", "x".repeat(700), ...Array.from({ length: 120 }, (_, n) => `--a${n}`)];
  const source = `
import json, os, sys
assert sys.argv[2:] == json.load(open("words.json"))
state = sys.argv[1].removeprefix("--out=") + "/state"
for step in range(os.path.getsize(state) + 1 if os.path.exists(state) else 1, 7):
    print(f"step={step} loss={1 / step**2}", end="\\n" if step < 6 else "")
    if step == 3: open(state, "w").write("...")`;
  // The SDK tries three times by itself.
  const scenario = "throttling: [{ operation: CreateTrainingJob, times: 3 }]";
  const cwd = await folder({ "train.py": source, "words.json": JSON.stringify(words), "scenario.yml": scenario });
  const up = [
    SPOTCHECK,
    "up",
    "--check",
    "--scenario=scenario.yml",
    "--",
    "env",
    "SPOTCHECK_TARGET=aws",
    process.execPath,
  ];
  const verify = [SPOTCHECK, "verify", "--on=sagemaker", "--max-jobs=12", "--jobs=1", "--"];
  const command = ["python", "train.py", "--out={checkpoint_dir}", ...words];
  const env = { SPOTCHECK_PYTHON: machine.python, PATH: dirname(machine.python) + delimiter + process.env.PATH };
  const { exitCode, stdout, all } = await execa(process.execPath, [...up, ...verify, ...command], {
    cwd,
    env,
    reject: false,
    all: true,
  });
  expect([exitCode, stdout], all).toEqual([0, expect.stringContaining("PASS")]);
});
