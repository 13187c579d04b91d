import { expect, test } from "vitest";
import { LiveSteps } from "./live-steps.ts";

function stepsIn(lines: string[], pattern?: string) {
  const reader = new LiveSteps(pattern);
  return lines.flatMap((line) => reader.add(line)).map(({ step, metrics }) => [step, metrics]);
}

const bar = (count: number, title = "") => `${title} 50%|#| ${count}/8 [00:01<00:02, 6.1it/s]`;

test.for<[string, string[], [number, object][]]>([
  ["a step", ["step=3 loss=0.5 acc=None"], [[3, { loss: 0.5 }]]],
  ["a step and its epoch", ["epoch=1 batch=8 loss=2"], [[8, { loss: 2, epoch: 1 }]]],
  ["an epoch", ["Epoch 2: loss 0.5"], [[2, { loss: 0.5 }]]],
  ["a round", ["[7]\trmse:0.5"], [[7, { rmse: 0.5 }]]],
  [
    "notices, tests and bare values",
    ["Resumed at step=40 loss=1", "Test: [1/2] loss=1", "loss=0.5", "max_step=9 loss=1", "step 4"],
    [],
  ],
  ["a batch size", ["lr=0.1 batch=8", "lr=0.1 batch=8"], []],
  [
    "a batch that counts",
    ["a=1 batch=10", "a=2 batch=20", "a=3 batch=10"],
    [
      [10, { a: 1 }],
      [20, { a: 2 }],
      [10, { a: 3 }],
    ],
  ],
  [
    "a total among the settings",
    ['SM_HPS={"lr":0.1,"steps":30}', 'ALL={"lr":0.1,"steps":30}', "lr=0.1 iterations=9"],
    [],
  ],
  ["a first batch", ["a=1 batch=1"], [[1, { a: 1 }]]],
  ["Keras", ["Epoch 3/4", "2/2 - 1s - loss: 0.5", "mean: 1"], [[3, { loss: 0.5 }]]],
  ["a bar with values", ["Epoch 1: 3/8 [00:01<00:02, loss=0.5]"], [[3, { loss: 0.5, epoch: 1 }]]],
  [
    "fractions of an epoch beside a bar",
    [
      bar(8, "Loading"),
      bar(0),
      "{'loss': 2, 'epoch': 0.5}",
      bar(1, "Writing"),
      bar(4),
      "7/20 [00:01<00:02]",
      "{'loss': 1, 'epoch': 1}",
      bar(4),
      bar(8),
    ],
    [
      [4, { loss: 2, epoch: 0.5 }],
      [8, { loss: 1, epoch: 1 }],
    ],
  ],
  ["fractions of an epoch with no bar", ["{'loss': 2, 'epoch': 0.5}", "{'loss': 1, 'epoch': 1}"], [[1, { loss: 1 }]]],
])("%s", ([, lines, expected]) => {
  expect(stepsIn(lines)).toEqual(expected);
});

test("a user's pattern", () => {
  expect(stepsIn(["<3> 0.5", "step=4 loss=1"], "<(?<step>\\d+)> (?<loss>\\S+)")).toEqual([[3, { loss: 0.5 }]]);
});

test.for<[string, number[], number[]]>([
  ["a length that falls at once", [54, 51, 48], [1, 2, 3]],
  ["a length that rises at first", [40, 47, 58, 44, 60], [1, 2, 3, 4, 5]],
  ["a length that stands still", [200, 200, 200], [1, 2, 3]],
  ["a count that rises evenly", [50, 100, 150], [50, 100, 150]],
  ["a count that rises for long", [40, 87, 145, 189, 249, 300, 333], [40, 87, 145, 189, 249, 300, 333]],
])("beside the episode, %s", ([, steps, expected]) => {
  const lines = steps.map((count, index) => `episode=${index + 1} steps=${count} reward=0.5`);
  expect(stepsIn(lines).map(([step]) => step)).toEqual(expected);
});
