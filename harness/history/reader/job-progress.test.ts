import { expect, test } from "vitest";
import type { Moment } from "../../model/faults.ts";
import { JobProgress, miscounted } from "./job-progress.ts";

/** A number is the probe's count. Returns what was seen when the moment came, and the position then. */
function firstToReach(moment: Moment, seen: (string | number)[]): string {
  const progress = new JobProgress();
  let updates: number | undefined;
  for (const each of seen) {
    if (typeof each === "number") updates = each;
    else progress.read("algo-1", each);
    progress.countUpdates(updates);
    const { unit, step } = progress.position;
    if (progress.hasReached(moment)) return `${each} | ${unit} ${step}`;
  }
  return "never";
}

const bar = (count: number) => `50%|#| ${count}/12 [00:01<00:02, 6.1it/s]`;
const samples = (epoch: number, count: number) => `Train Epoch: ${epoch} [${count}/6000 (9%)] Loss: 0.5`;
const logged = (epoch: number) => `{'loss': 2.5, 'epoch': ${epoch}}`;

test.for<[string, number, (string | number)[], string]>([
  ["printed steps outrank the probe", 3, [0, "step=1 a=1", 2, 4, "step=2 a=1", 6, "step=3 a=1"], "step=3 a=1 | step 3"],
  ["the probe outranks samples", 3, [0, samples(1, 640), 2, 3], "3 | optimizer step 3"],
  ["the probe outranks epochs", 2, [0, logged(1), logged(2), 2], "2 | optimizer step 2"],
  ["samples, with no probe", 3, [samples(1, 640)], `${samples(1, 640)} | printed count 640`],
  ["epochs, with no probe", 2, [logged(1), logged(2)], `${logged(2)} | epoch 2`],
  ["a bar that spans epochs", 6, [bar(0), bar(4), logged(1), bar(5), bar(6)], `${bar(6)} | optimizer step 6`],
  ["a bar that counts epochs", 2, [bar(0), logged(1), bar(1), logged(2)], `${logged(2)} | epoch 2`],
  ["rounds", 7, ["[6]\trmse:0.5", "[7]\trmse:0.4"], "[7]\trmse:0.4 | round 7"],
  [
    "a step that begins anew in each epoch",
    3,
    [0, "epoch=1 step=1 a=1", "epoch=1 step=2 a=1", 2, "epoch=2 step=1 a=1", 3],
    "3 | optimizer step 3",
  ],
])("afterStep: %s", ([, afterStep, seen, expected]) => {
  expect(firstToReach({ afterStep }, seen)).toBe(expected);
});

test.for<[string, number, (string | number)[], string | number]>([
  ["the first line of the next", 1, [samples(1, 0), samples(1, 640), samples(2, 0)], samples(2, 0)],
  ["a heading", 1, ["Epoch 1/3", "2/2 - 1s - loss: 0.5", "Epoch 2/3"], "Epoch 2/3"],
  ["counted from 0", 0, ["epoch=0 batch=1 a=1", "epoch=0 batch=2 a=1", "epoch=1 batch=1 a=1"], "epoch=1 batch=1 a=1"],
  ["a line that sums it up", 2, ["epoch: 1 - loss: 3.5", "epoch: 2 - loss: 2.5"], "epoch: 2 - loss: 2.5"],
  ["with the probe, the update after that", 1, [7, "epoch: 1 - loss: 3.5", 7, 8], 8],
  ["fractions", 2, [0.5, 1, 1.5, 2.5].map(logged), logged(2.5)],
  ["lines that repeat in an epoch", 2, ["ep=1 a=1", "ep=1 a=2", "ep=2 a=3", "ep=2 a=4", "ep=3 a=5"], "ep=3 a=5"],
  ["a total among the settings", 1, ["lr=0.1 epoch=10", "epoch=1 a=1"], "epoch=1 a=1"],
  ["a notice of a resume", 1, ["epoch=0 a=1", "Resuming from epoch 2", "epoch=1 a=1"], "epoch=1 a=1"],
])("afterEpoch: %s", ([, afterEpoch, seen, expected]) => {
  expect(firstToReach({ afterEpoch }, seen).split(" | ")[0]).toBe(String(expected));
});

test("a restart's first epoch is believed", () => {
  const progress = new JobProgress();
  for (const epoch of [1, 2]) progress.read("algo-1", `epoch=${epoch} a=1`);
  progress.nextAttempt();
  expect(progress.hasReached({ afterEpoch: 2 })).toBe(false);
  progress.read("algo-1", "epoch=3 a=1");
  expect(progress.hasReached({ afterEpoch: 3 })).toBe(true);
});

test("only a count that is no step is pointed out", () => {
  expect(miscounted({ afterStep: 28 }, { step: 640, unit: "printed count" })).toContain("fired at printed count 640");
  expect(miscounted({ afterStep: 28 }, { step: 28, unit: "round" })).toBeUndefined();
  expect(miscounted({ afterEpoch: 1 }, { step: 640, unit: "printed count" })).toBeUndefined();
});
