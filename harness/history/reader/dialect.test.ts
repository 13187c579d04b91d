import { expect, test } from "vitest";
import { historyOfRun, printing, type Ran, range } from "../../../fixtures/unit/outputs.ts";
import { describePlace, describeSeries } from "../../report/words/places.ts";
import type { EventBody } from "../events.ts";
import { traceOf } from "../trace.ts";
import type { Values } from "./curve.ts";
import { learnDialect, refuseTooManyValues } from "./dialect.ts";
import { readingsOf } from "./readings.ts";

/** The first source's points, as "step 1: loss=2", and then what closes the run. */
function curveOf(steady: Ran, restart = steady): string[] {
  const dialect = learnDialect(readingsOf(historyOfRun(steady)));
  const [curve] = traceOf(historyOfRun(restart), dialect).curves;
  if (!curve || !dialect[0]) return [];
  const { axis } = dialect[0];
  const shown = (values: Values) =>
    [...values].map(([key, own]) => `${describeSeries(curve.series.get(key) as never)}=${own}`).join(" ");
  const points = curve.points.map(({ position, values }) =>
    `${describePlace({ axis, position })}: ${shown(values)}`.trim(),
  );
  return curve.closing.size > 0 ? [...points, `closing: ${shown(curve.closing)}`] : points;
}

const lines = (...all: string[]) => all.join("\n");
const TWO_STEPS = ["step 1: loss=10", "step 2: loss=5"];
const frame = (title: string, count: number, rest = "") => `${title} ${count}/4 [00:01<00:02, 6.1it/s${rest}]`;

test.for<[string, string, string[]]>([
  ["settings", lines("options: rate=0.1, batch=8", "width=3", "step=9 loss=1 seed=2", printing([1, 2])), TWO_STEPS],
  ["bars that are not training", lines(frame("Loading", 4), printing([1, 2]), frame("Writing", 1)), TWO_STEPS],
  [
    "a first step with fewer values",
    lines("step=1 a=1", "step=2 a=2 b=1", "step=3 a=3 b=1"),
    ["step 1: a=1", "step 2: a=2 b=1", "step 3: a=3 b=1"],
  ],
  [
    "a constant batch size",
    lines("epoch=1 batch=8 a=1", "epoch=2 batch=8 a=2"),
    ["epoch 1: batch=8 a=1", "epoch 2: batch=8 a=2"],
  ],
  [
    "an episode's length",
    lines("episode=1 steps=48 a=1", "episode=2 steps=54 a=2", "episode=3 steps=41 a=3"),
    ["step 1: steps=48 a=1", "step 2: steps=54 a=2", "step 3: steps=41 a=3"],
  ],
  [
    "a length that levels off",
    lines(...[9, 20, 50, 50, 50, 50].map((length, index) => `episode=${index} step=${length} a=1`)),
    [9, 20, 50, 50, 50, 50].map((length, index) => `step ${index}: step=${length} a=1`),
  ],
  [
    "an epoch's length",
    lines("epoch=1 steps=48 a=1", "epoch=2 steps=54 a=2", "epoch=3 steps=41 a=3"),
    ["epoch 1: steps=48 a=1", "epoch 2: steps=54 a=2", "epoch 3: steps=41 a=3"],
  ],
  [
    "a length beside a counter with no usual name",
    lines("game=1 steps=48 a=1", "game=2 steps=41 a=2", "game=3 steps=45 a=3"),
    ["step 1: steps=48 a=1", "step 2: steps=41 a=2", "step 3: steps=45 a=3"],
  ],
  [
    "steps that add up beside the episode",
    lines("episode=1 steps=48 a=1", "episode=2 steps=99 a=2", "episode=3 steps=140 a=3"),
    ["step 48: a=1", "step 99: a=2", "step 140: a=3"],
  ],
  [
    "ranks that print out of turn and do not say who they are",
    lines("step=1 a=1", "step=2 a=2", "step=1 a=3", "step=3 a=4", "step=2 a=5", "step=3 a=6"),
    ["step 1: a=1,3", "step 2: a=2,5", "step 3: a=4,6"],
  ],
  [
    "a global step beside the epoch",
    lines("epoch=0 step=1 a=1", "epoch=0 step=2 a=2", "epoch=1 step=2 b=1 a=2", "epoch=1 step=3 a=3"),
    ["step 1: a=1", "step 2: a=2,2 b=1", "step 3: a=3"],
  ],
  [
    "an epoch and a batch, with tests apart",
    lines(
      "Epoch: [0][1/2] a 1.5",
      "Epoch: [0][2/2] a 2.5",
      "Test: [1/3] a 7.5",
      "Test: [2/3] a 8.5",
      "Test: [3/3] a 8.5",
      "Epoch: [1][1/2] a 3.5",
      "Test: [1/3] a 9.5",
    ),
    ["epoch 0, step 1: a=1.5", "epoch 0, step 2: a=2.5 Test a=7.5,8.5,8.5", "epoch 1, step 1: a=3.5 Test a=9.5"],
  ],
  [
    "batches under a heading",
    lines("Epoch 1", "batch 1 a=1", "batch 2 a=2", "Epoch 2", "batch 1 a=3"),
    ["epoch 1, step 1: a=1", "epoch 1, step 2: a=2", "epoch 2, step 1: a=3"],
  ],
  [
    "long tests under a heading",
    lines(...[1, 2, 3].flatMap((epoch) => [`Epoch ${epoch}`, `step=${epoch} a=1`, "Test [1/2] a=2", "Test [2/2] a=3"])),
    [1, 2, 3].map((step) => `step ${step}: a=1 Test a=2,3`),
  ],
  [
    "an evaluation that comes before its step",
    lines("iter 0: a=1", "step 1: b=5", "iter 1: a=2", "step 2: b=6", "iter 2: a=3"),
    ["step 0: a=1", "step 1: b=5 a=2", "step 2: b=6 a=3"],
  ],
  [
    "an evaluation with a count of its own",
    lines("iter 5: a=1", "step 1: b=5", "iter 6: a=2", "step 2: b=6", "iter 7: a=3"),
    ["step 5: a=1 b=5", "step 6: a=2 b=6", "step 7: a=3"],
  ],
  [
    "fractions of an epoch, and a summary",
    lines("{'a': 1, 'epoch': 0.5}", "{'a': 2, 'epoch': 1}", "{'runtime': 3, 'epoch': 1}", "mean: 4"),
    ["epoch 0.5: a=1", "epoch 1: a=2", "closing: runtime=3 mean=4"],
  ],
  [
    "a heading, and its last frame",
    lines(
      "Epoch 1/2",
      "3/3 - 1s - a: 1",
      "3/3 - 1s - a: 2 - b: 3",
      "Epoch 2/2",
      "3/3 - 1s - a: 4 - b: 5",
      "3/3 - 1s - a: 6",
    ),
    ["epoch 1: a=2 b=3", "epoch 2: a=4,6 b=5"],
  ],
  [
    "a bar's last frame",
    lines(frame("", 1, ", a=1"), frame("", 1, ", a=2"), frame("", 2), frame("", 2, ", a=3")),
    ["step 1: a=2", "step 2: a=3"],
  ],
  [
    "bars under a heading",
    lines("Epoch 1", frame("", 1, ", a=1"), frame("", 2, ", a=2"), "Epoch 2", frame("", 1, ", a=3")),
    ["epoch 1, step 1: a=1", "epoch 1, step 2: a=2", "epoch 2, step 1: a=3"],
  ],
  [
    "ranks",
    lines("rank=0 step=1 a=1", "rank=0 step=2 a=2", "rank=1 step=1 a=3", "rank=0 step=3 a=4"),
    ["step 1: a on rank 0=1 a on rank 1=3", "step 2: a on rank 0=2", "step 3: a on rank 0=4"],
  ],
  [
    "no counter",
    lines("seed: 1", "a: 3", "b: 9", "a: 2", "Saving at step 2", "a: 1"),
    ["line 1: a=3 b=9", "line 2: a=2", "line 3: a=1"],
  ],
  [
    "batches that go round with no epoch",
    lines("batch 1 a=1", "batch 2 a=2", "batch 1 a=3"),
    ["line 1: a=1", "line 2: a=2", "line 3: a=3"],
  ],
  [
    "a counter with no usual name",
    lines("n=2 a=1", "n=4 a=5", "n=6 a=2"),
    ["step 2: a=1", "step 4: a=5", "step 6: a=2"],
  ],
  [
    "whole seconds",
    lines("t=50 a=1", "t=51 a=5", "t=52 a=2"),
    ["line 1: t=50 a=1", "line 2: t=51 a=5", "line 3: t=52 a=2"],
  ],
  ["too little", lines("a: 1", "a: 2"), []],
  ["one step", "step=4 a=1", ["step 4: a=1"]],
])("reads %s", ([, output, expected]) => {
  expect(curveOf(output)).toEqual(expected);
});

test("a restart's notices are no steps, but its training lines may begin with other words", () => {
  const steady = printing([1, 2]);
  expect(curveOf(steady, `Resumed at step=1 loss=3\nstep=1 restored=1\n${printing([2])}`)).toEqual(["step 2: loss=5"]);
  expect(curveOf(steady, "Resumed at step=1 loss=3")).toEqual([]);
  expect(curveOf(steady, steady.replaceAll("step", "again step"))).toEqual(TWO_STEPS);
  expect(curveOf(steady, "again step=1 other=1\nagain step=2 other=1")).toEqual([]);
});

const rows = (file: string, steps: number[], carried = 0) =>
  steps.map((step, index): EventBody => {
    return {
      type: "metric-row",
      attempt: 1,
      host: "a",
      file,
      format: "CSV",
      values: { step, a: step },
      carried: index < carried,
    };
  });

test("printed steps come first, unless they are too few, and a file is known whatever folder and time it has", () => {
  const sourcesOf = (steady: Ran) => learnDialect(readingsOf(historyOfRun(steady))).map(({ source }) => source);
  expect(sourcesOf([printing([1, 2, 3]), ...rows("v0/m.csv", range(1, 9))])).toEqual(["lines", "m.csv"]);
  expect(sourcesOf([printing([1, 2]), ...rows("v0/m.csv", range(1, 9))])).toEqual(["m.csv", "lines"]);
  expect(sourcesOf([printing([1, 2]), ...rows("v0/m.csv", [1, 2])])).toEqual(["lines", "m.csv"]);
  expect(curveOf(["", ...rows("v0/m-1234.csv", [1, 2])], ["", ...rows("v1/m-5678.csv", [1, 2], 1)])).toEqual([
    "step 2: a in m-#.csv=2",
  ]);
});

test("past 100,000 values it refuses", () => {
  const [reading] = readingsOf(historyOfRun(printing([1])));
  expect(() => refuseTooManyValues(Array(100_001).fill(reading))).toThrow("print less often");
  expect(() => refuseTooManyValues(Array(100_000).fill(reading))).not.toThrow();
});
