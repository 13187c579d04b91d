import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "vitest";
import { toolPython } from "../../../scripts/tools.ts";
import { LiveSteps } from "../../history/reader/live-steps.ts";
import { outputReader } from "../../history/reader/output.ts";
import { isClosingLine } from "../../history/reader/toolkit-lines.ts";
import { test } from "../../vitest/fixtures.ts";
import { LogDecoder } from "./log-escapes.ts";
import { treeAt, writeTree } from "./tree.ts";

const FRAMEWORKS = join(import.meta.dirname, "../../../fixtures/frameworks");

const TQDM_LOOP = `
from tqdm import trange
bar = trange(1, 7, mininterval=0, miniters=1, colour="green")
for step in bar: bar.set_postfix(loss=1 / step, refresh=False)`;

const XGBOOST = `
import numpy, xgboost
data = xgboost.DMatrix(numpy.eye(8), numpy.arange(8))
xgboost.train({"nthread": 1}, data, 5, evals=[(data, "train")])`;

const upTo = (last: number, first = 1) => Array.from({ length: last - first + 1 }, (_, index) => first + index);

/** As CloudWatch holds it, written apart from the product's own escaping. */
const asEvents = (output: string) =>
  output.split("\n").map((line) => line.replaceAll("\t", "#011").replaceAll("\r", "#015").replaceAll("\u001b", "#033"));

test.for<[string, string[], number[]]>([
  ["XGBoost", ["-c", XGBOOST], upTo(4, 0)],
  ["a tqdm loop", ["-c", TQDM_LOOP], upTo(6)],
  ["Trainer", [join(FRAMEWORKS, "hf_trainer.py"), "."], upTo(12)],
])("the real toolkit's log gives the steps of %s", async ([, args, expected], { scratch, machine }) => {
  const tree = treeAt(scratch);
  await writeTree(tree, {
    hyperparameters: { sagemaker_program: "train.py", batch: "1", step: "3", loss: "0.5" },
    resourceconfig: { current_host: "localhost", hosts: ["localhost"] },
    inputdataconfig: {},
  });
  await mkdir(tree.code);
  const command = JSON.stringify([machine.python, ...args]);
  await writeFile(
    join(tree.code, "train.py"),
    `import os; os.execve(${command}[0], ${command}, {"PYTHONUNBUFFERED": "1", "TQDM_MININTERVAL": "0", "HF_HUB_OFFLINE": "1"})`,
  );
  const start = `"$0" -u -c "from sagemaker_training import trainer; trainer.train()" 2>&1`;
  const { stdout } = await execa("/bin/sh", ["-c", start, await toolPython("real-toolkit")], {
    env: { PATH: "/usr/bin:/bin", HOME: scratch, SAGEMAKER_BASE_DIR: scratch, AWS_EC2_METADATA_DISABLED: "true" },
    extendEnv: false,
  });

  const decoder = new LogDecoder();
  const lines = asEvents(stdout).flatMap((event) => decoder.linesOf(event));
  const live = new LiveSteps();
  const steps = lines.flatMap((line) => live.add(line)).map(({ step }) => step);
  expect(lines).toContain('SM_HPS={"batch":1,"loss":0.5,"step":3}');
  expect([...new Set(steps)]).toEqual(expected);
  expect(lines.filter(isClosingLine)).toHaveLength(1);
});

test("a last line with no end is still read, although the toolkit's follows it", () => {
  const line = "step=9 loss=0.252026-01-05 10:00:00,123 sagemaker-training-toolkit INFO     Reporting training SUCCESS";
  expect(outputReader()(line)).toMatchObject([{ counters: { step: 9 }, values: [["loss", 0.25]] }]);
});

test("a number after # stays a number where the program is seen to count so", () => {
  const decoder = new LogDecoder();
  const events = ["Epoch #009#011loss 3", "Epoch #010#011loss 2", "#015a#015b"];
  expect(events.flatMap((event) => decoder.linesOf(event))).toEqual([
    "Epoch #009\tloss 3",
    "Epoch #010\tloss 2",
    "a",
    "b",
  ]);
});
