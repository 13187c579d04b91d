import { expect, test } from "vitest";
import { labelOf, learnDialect, readCurve } from "./curve.ts";

test.for([
  [
    "Hugging Face",
    "\r 50%|#| 1/2 [00:01<00:02, 6.10it/s]\r{'loss': '0.83', 'epoch': '0.5'}\n{'loss': '0.7', 'epoch': '1'}\n{'train_runtime': '1', 'train_loss': '0.7', 'epoch': '1'}",
    "epoch 1",
    { loss: [0.7] },
  ],
  [
    "Lightning",
    "\rEpoch 1: 40%|#| 8/20 [00:01<00:02, 6.10it/s, loss=0.9]\rEpoch 1: 40%|#| 8/20 [00:01<00:02, 6.10it/s, loss=0.831]",
    "epoch 1, step 8",
    { loss: [0.831] },
  ],
  [
    "Keras",
    "Epoch 3/10\n20/20 - 1s - 5ms/step - loss: 0.8312 - val_loss: 1.0e-04",
    "epoch 3",
    { loss: [0.8312], val_loss: [1e-4] },
  ],
  ["XGBoost", "[7]\ttrain-rmse:0.83124", "step 7", { "train-rmse": [0.83124] }],
  ["LightGBM", "[8]\tvalid_0's l2: 0.831245", "step 8", { "valid_0-l2": [0.831245] }],
  [
    "torchtitan",
    "[titan] 2026-08-01 10:00:00,123 - root - INFO - \u001b[31mstep: 20  \u001b[32mloss:  0.83124  memory: 1.5GiB",
    "step 20",
    { loss: [0.83124] },
  ],
  [
    "nanoGPT",
    "step 20: train loss 0.8400, val loss 0.9100\niter 20: loss 0.8312, time 41.20ms",
    "step 20",
    { "train loss": [0.84], "val loss": [0.91], loss: [0.8312] },
  ],
  ["steps that restart each epoch", "epoch 1 batch 2 loss=3\nepoch 2 batch 1 loss=2", "epoch 2, step 1", { loss: [2] }],
  [
    "ranks whose lines ran together",
    "rank=0 step=1 loss=0.5rank=1 step=1 loss=0.25\n\n",
    "step 1",
    { "loss on rank 0": [0.5], "loss on rank 1": [0.25] },
  ],
  ["no counter", "seed: 1\nloss: 3\nloss: 2\nloss: 1", "line 3", { loss: [1] }],
] as const)("reads %s", ([, output, label, values]) => {
  const dialect = learnDialect(output);
  const last = readCurve(output, dialect).at(-1);
  expect([labelOf(last?.position ?? 0, dialect), { ...last?.values }]).toEqual([label, values]);
});
