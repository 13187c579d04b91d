import { expect, test } from "vitest";
import { readLine, untangle } from "./line.ts";
import { outputReader } from "./output.ts";
import type { Reading } from "./reading.ts";

/** Such as "Test | count=1 | loss=2 | rank 0". */
function shown({ label, counters, values, rank }: Reading): string {
  const pairs = (entries: [string, unknown][]) => entries.map(([name, value]) => `${name}=${value}`).join(" ");
  const parts = [label, pairs(Object.entries(counters).sort()), pairs(values)];
  return [...parts, ...(rank === undefined ? [] : [`rank ${rank}`])].join(" | ").trim();
}

const read = (text: string, pattern?: string) => text.split("\n").flatMap(outputReader(pattern)).map(shown);

test.for([
  ["step=3 loss=0.5 lr=1e-05", "| step=3 | loss=0.5 lr=0.00001"],
  ['{"step": 4, "train/loss": -2, "epoch": 0.5}', "| epoch=0.5 step=4 | train/loss=-2"],
  ["{'loss': '0.83', 'train/global_step': 7}", "| global_step=7 | loss=0.83"],
  ['{"_step": 4, "loss": null, "acc": None}', "| step=4 | loss=null acc=null"],
  ["[1,0]<stdout>: Step: 9, loss: tensor(0.25)", "stdout | step=9 | loss=0.25 | rank 0"],
  ["[rank3]: it 9 loss np.float32(0.25) acc=Array([0.5], dtype=float32)", "| it=9 | acc=0.5 | rank 3"],
  ["[RANK 12] epoch 0: perplexity: 201.8", "| epoch=0 | perplexity=201.8 | rank 12"],
  ["local_rank=1 step=2.5 rank=0.5", "|  | step=2.5 rank=0.5 | rank 1"],
  ["\u001b[32mEpoch 2/10\u001b[0m - loss: nan - norm: -inf", "| epoch=2 | loss=NaN norm=-Infinity"],
  ["at: 12:30:01 torch: 2.1.0 date=2026-01-02 step=1 loss=2.", "at torch date | step=1 | loss=2"],
  ["12/25/2026 17:05:51,918 [INFO|run.py:380] step 1,000 loss 0.5", "INFO | step=1000 | loss=0.5"],
  ["step=1 a=1,140.37 b=-12,345,678 c=0,532 d=1,5 e=1,f=2", "| step=1 | a=1140.37 b=-12345678 c=0.532 d=1.5 e=1 f=2"],
  [
    "step=1 a=1.5k b=2M c=3G d=1.1B e=12.5% f=83.9ms g=1.5GiB h=6.1it/s",
    "| step=1 | a=1500 b=2000000 c=3000000000 d=1100000000 e=12.5 f=83.9 g=1.5 h=6.1",
  ],
  ["step=1 losses=[0.5, 2e-3] lr=[0.1]", "| step=1 | losses[0]=0.5 losses[1]=0.002 lr=0.1"],
  ["step 20: train loss 0.84, val loss 0.91, 3 apples", "| step=20 | train loss=0.84 val loss=0.91"],
  ["Epoch: [3][10/50]\tLoss 7.05e+00 (6.9e+00)\tAcc@1  50.00 ( 25.00)", "| count=10 epoch=3 | Loss=7.05 Acc@1=50"],
  ["Train: 2 [   1/3 ( 67%)]  Loss: 2.04 (1.75)", "Train | count=1 epoch=2 | Loss=2.04"],
  ["Test (EMA): [   1/2]  Loss:   1.8", "Test EMA | count=1 | Loss=1.8"],
  ["Train Epoch: 1 [640/60000 (1%)]\tLoss: 2.3", "Train Epoch | count=640 epoch=1 | Loss=2.3"],
  ["Epoch [1/5], Step [100/600], Loss: 0.4", "| epoch=1 step=100 | Loss=0.4"],
  ["Epoch(train) [1][ 50/100]  loss: 0.4", "| count=50 epoch=1 | loss=0.4"],
  ["[2,  2000] loss: 1.9", "| count=2000 epoch=2 | loss=1.9"],
  ["[0/25][50/1583] Loss_D: 0.7", "| count=50 epoch=0 | Loss_D=0.7"],
  ["| epoch   1 |   200/ 2983 batches | loss  7.63", "| count=200 epoch=1 | loss=7.63"],
  [" iteration  10/ 100 | time per batch (ms): 12.5 | lm loss: 1.0E+01", "| iteration=10 | batch=12.5 loss=10"],
  ["[7]\ttrain-rmse:0.83", "| count=7 | train-rmse=0.83"],
  ["[8]\tvalid_0's l2: 0.83", "| count=8 | valid_0-l2=0.83"],
  ["Accuracy: 9500/10000", "|  | Accuracy=9500"],
  ["run a1b2 Schritt=1 Güte=0.5", "run |  | Schritt=1 Güte=0.5"],
  ["Epoch 1: 40%|#| 8/20 [00:01<00:02, 6.10it/s, loss=0.9]", "| count=8 epoch=1 | loss=0.9"],
  ["Training: 8it [00:01, 6.10it/s, loss=0.9]", "Training | count=8 | loss=0.9"],
  ["Writing shards: 100%|██| 1/1 [00:00<00:00, 542.46it/s]", "Writing shards | count=1 |"],
  ["Epoch 3/3  ━━━━ 4/4 0:00:00 • 0:00:00 57.96it/s loss: 5.5", "| count=4 epoch=3 | loss=5.5"],
  ["1/3 ━━━ 0s 50ms/step - loss: 13.1\b\b\b3/3 ━━━━ 0s 68ms/step - loss: 9.6", "|  | loss=9.6"],
  ["20/20 - 1s - 5ms/step - loss: 0.83", "|  | loss=0.83"],
  ["20/20 [=====] - 1s 5ms/step - loss: 0.83", "|  | loss=0.83"],
])("reads %s", ([line = "", expected]) => {
  expect(read(line)).toEqual([expected]);
});

test.for([
  "nothing here",
  "Saved epoch=2-step=60.ckpt",
  "12/25/2026 17:37:48 - started",
  "id=3f2a9c01",
  "(node:4711) Warning: NodeVersionSupportWarning: The AWS SDK for JavaScript (v3)\nversions published after the first week of January 2027\nwill require node >=22. You are running node v20.20.2.",
  `loss=1 ${"x".repeat(9000)}`,
])("finds nothing in %s", (line) => expect(read(line)).toEqual([]));

test.for([
  ["a=1", "key=value"],
  ["a: 1", "key: value"],
  ['{"a": 1}', "JSON lines"],
  ["{'a': 1}", "Python dicts"],
  ["[1]\ta:1", "boosting rounds"],
  ["1/2 [00:01<00:02, a=1]", "progress bars"],
  ["2/2 - 1s - a: 1", "progress bars"],
])("%s is in the format %s", ([line = "", format]) => {
  expect(readLine(line)).toMatchObject({ format, ...(format === "progress bars" && { isFrame: true }) });
});

test("lines that ran together are parted", () => {
  expect(untangle("rank=0 step=1 loss=0.5rank=1 step=1 loss=0.25")).toEqual([
    "rank=0 step=1 loss=0.5",
    "rank=1 step=1 loss=0.25",
  ]);
  expect(untangle("4/12 [00:00<00:00, 26.41it/s]epoch 0: loss: 2")).toEqual([
    "4/12 [00:00<00:00, 26.41it/s]",
    "epoch 0: loss: 2",
  ]);
  expect(untangle("4/12 [00:00<00:00] ")).toHaveLength(1);
});

test("a box is one reading, with its sections in the names", () => {
  const box =
    "-----\n| train/ |  |\n|   loss | 0.5 |\n|   note | none |\n| time/ | |\n| total_timesteps | 2,048 |\n-----\n-----\n| top5 | 2 |\n-----";
  expect(read(box)).toEqual(["| total_timesteps=2048 | train/loss=0.5", "|  | top5=2"]);
});

test.for([" ", " | ", ",", "\t"])("rows under a header that is parted by %j", (separator) => {
  const rows = [
    ["epoch", "loss", "dur"],
    ["----", "---"],
    ["1/3", "0.5", "00:01"],
    ["Saving", "the", "model"],
    ["2/3", "0.25", "00:01"],
  ];
  expect(read(rows.map((cells) => cells.join(separator)).join("\n"))).toEqual([
    "| epoch=1 | loss=0.5",
    "| epoch=2 | loss=0.25",
  ]);
});

test("a header needs a counter, and a row needs mostly numbers", () => {
  expect(read("name size\n1 2")).toEqual([]);
  expect(read("step a b c\n1 x y z\nx 1 2 3")).toEqual([]);
});

test("a user's pattern reads named or plain groups, and is refused without any", () => {
  expect(read("<3> 1,000.5 None\nloss=1", "<(?P<step>\\d+)> (?<loss>\\S+) (?<acc>\\S+)( x)?")).toEqual([
    "| step=3 | loss=1000.5 acc=null",
  ]);
  expect(read("<3> 0.5", "<(\\d+)> (\\S+)")).toEqual(["| step=3 | value1=0.5"]);
  expect(read("<3> 0.5", "> (\\S+)")).toEqual(["|  | value0=0.5"]);
  expect(() => read("", "loss")).toThrow("--metrics needs groups");
  expect(() => read("", "(")).toThrow("--metrics is not a regular expression");
});
