import { expect, test } from "vitest";
import { isClockMetric, readStepLine } from "./step-line.ts";

test.for([
  ["step=3 loss=0.5 lr=1e-05", 3, { loss: 0.5, lr: 1e-5 }],
  ['{"step": 4, "train/loss": -2, "epoch": 0.5}', 4, { "train/loss": -2, epoch: 0.5 }],
  ["{'loss': '0.83', 'global_step': 7}", 7, { loss: 0.83 }],
  ["[1,0]<stdout>: Step: 9, loss: tensor(0.25)", 9, { loss: 0.25 }],
  ["\u001b[32mEpoch 2/10\u001b[0m - loss: nan - norm: -inf", 2, { loss: Number.NaN, norm: -Infinity }],
  ["at: 12:30:01 torch: 2.1.0 date=2026-01-02 step=1 loss=2.", 1, { loss: 2 }],
] as const)("reads %s", ([line, step, metrics]) => {
  expect(readStepLine(line)).toEqual({ step, metrics });
});

test.for(["Resumed from step 40", "resuming at step=40 epoch=1", "loss=0.5", "max_step=9 loss=1"])(
  "%s is no step",
  (line) => {
    expect(readStepLine(line)).toBeUndefined();
  },
);

test("clocks and speeds are told from metrics that merely contain their letters", () => {
  expect(["time", "step_time_ms", "samples_per_second", "it/s"].filter(isClockMetric)).toHaveLength(4);
  expect(["loss", "beta", "sentiment", "rms", "timesteps"].filter(isClockMetric)).toEqual([]);
});
