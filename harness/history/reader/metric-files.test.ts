import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { metricFormatOf, metricRowsOf } from "./metric-files.ts";

function rowsIn(content: string | Buffer) {
  const bytes = Buffer.from(content);
  const format = metricFormatOf(bytes);
  return format && metricRowsOf(bytes, format).map(({ values }) => values);
}

test.for([
  [
    "epoch,step,loss,val\n0,49,0.5,\n0,49,,nan\n1,9",
    [
      { epoch: 0, step: 49, loss: 0.5 },
      { epoch: 0, step: 49, val: Number.NaN },
    ],
  ],
  ['\ufeff"Step"; loss\r\n1; 0.5\r\n\r\nStep;loss\r\n', [{ Step: 1, loss: 0.5 }]],
  ["step\tloss\n1\t2\n", [{ step: 1, loss: 2 }]],
  [
    '{"step": 1, "rank": 2, "loss": NaN, "acc": null}\n{"note": 1}\n{"step": 2',
    [{ step: 1, rank: 2, loss: Number.NaN, acc: null }],
  ],
  ["x,y\n1,2\n", undefined],
  ["step\n1\n", undefined],
  ['{"step": 1}', undefined],
  ['{\n"step": 1}\n', undefined],
  ["step,\0\n", undefined],
] as const)("%j", ([content, rows]) => {
  expect(rowsIn(content)).toEqual(rows);
});

// Written by PyTorch's SummaryWriter: both styles of scalar, with a text and a histogram between them.
const EVENTS = readFileSync(join(import.meta.dirname, "../../../fixtures/unit/scalars.tfevents"));
const SCALARS = [
  { loss: 0.5, step: 0 },
  { loss: 0, step: 1 },
  { "val/acc": 0.25, step: 1 },
  { precise: 0.1, step: 2 },
];

test("TensorBoard's scalars are read with their times, up to the last whole record", () => {
  expect(rowsIn(EVENTS)).toEqual(SCALARS);
  expect(metricRowsOf(EVENTS, "TensorBoard").map(({ at }) => at)).toEqual([1000, 2000, 3000, 4000]);
  expect(rowsIn(EVENTS.subarray(0, -1))).toEqual(SCALARS.slice(0, -1));
  expect(rowsIn(Buffer.concat([EVENTS.subarray(0, -20), Buffer.alloc(20, 0xff)]))).toEqual(SCALARS.slice(0, -1));
});
