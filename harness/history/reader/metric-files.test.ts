import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseMetricFile } from "./metric-files.ts";

const rowsIn = (content: string | Buffer, isFinished = false) =>
  parseMetricFile(Buffer.from(content), isFinished)?.rows.map(({ values }) => values);

const ROWS = [
  { step: 1, loss: 1.234, lr: 1.5e-5 },
  { step: 2, loss: 0.5, lr: 1e-5 },
];
const CSV = "step,loss,lr\n1,1.234,1.5e-05\n2,0.5,1e-05\n";
const JSON_LINES = ROWS.map((row) => `${JSON.stringify(row)}\n`).join("");

const ANY_TEXT: Record<string, (text: string) => string | Buffer> = {
  "nothing odd": (text) => text,
  "a title": (text) => `Run 7 of "resnet, seed=3\nloss, by, step\n\n${text}`,
  comments: (text) => `# lr=0.1\n${text.replaceAll("\n", "\n# at step 3, loss=9\n")}`,
  "blank lines": (text) => `\n${text.replaceAll("\n", "\n \n")}`,
  "a notice": (text) => text.replace(/\n(?=.*\n$)/, "\nResumed from step 1\n"),
  "a byte order mark": (text) => `\ufeff${text}`,
  "UTF-16": (text) => Buffer.from(`\ufeff${text}`, "utf16le"),
  "Latin-1": (text) => Buffer.from(`Größe\n${text}`, "latin1"),
  CRLF: (text) => text.replaceAll("\n", "\r\n"),
  CR: (text) => text.replaceAll("\n", "\r"),
  "a long first line": (text) => `${"settings ".repeat(9000)}\n${text}`,
  "no last line end": (text) => text.trimEnd(),
};

test.for(Object.entries(ANY_TEXT))("a table or JSON lines with %s", ([, change]) => {
  for (const text of [CSV, JSON_LINES])
    expect(parseMetricFile(Buffer.from(change(text)), true)).toMatchObject({
      rows: ROWS.map((values) => ({ values })),
      faults: [],
    });
});

test.for([
  ...[";", "\t", "|", " | ", " ", "    ", ", "].map((separator) => CSV.replaceAll(",", separator)),
  ...[";", "\t", " "].map((separator) => CSV.replaceAll(",", separator).replaceAll(".", ",")),
  CSV.replace(/[^,\n]+/g, '"$&"'),
  CSV.replace(/[^,\n]+/g, '"$&"').replaceAll(".", ","),
  CSV.replace("\n2", "\nstep,loss,lr\n2"),
  `# ${CSV.replaceAll(",", " ")}`,
  "step,loss,lr\n1,1.234,1.5e-05\nlr,step,loss\n1e-05,2,0.5\n",
  "| step | loss | lr |\n|---|---|---|\n| 1 | 1.234 | 1.5e-05 |\n| 2 | 0.5 | 1e-05 |\n",
  'step,note,loss,lr\n1,"two\nlines",tensor(1.234),[1.5e-05]\n2,5" disk,"tensor(0.5, device=\'cuda:0\')",1e-05\n',
])("the table %j", (text) => {
  expect(rowsIn(text)).toEqual(ROWS);
});

test("no value hides another, however wide the row", () => {
  expect(rowsIn("step,a,a\n1,2,3\nmean,4\n")).toEqual([{ step: 1, a: 2, "a (2)": 3 }, { a: 4 }]);
  expect(rowsIn('{"step": 1, "train": {"a": 2}, "val": {"a": 3, "b": [4, 5]}}\n')).toEqual([
    { step: 1, "train/a": 2, "val/a": 3, "b[0]": 4, "b[1]": 5 },
  ]);
  const wide = Object.fromEntries([...Array.from({ length: 3000 }, (_, index) => [`layer${index}`, 0.5]), ["step", 1]]);
  expect(rowsIn(`${JSON.stringify(wide)}\n`)).toEqual([wide]);
  expect(rowsIn(`${Object.keys(wide)}\n${Object.values(wide)}\n`)).toEqual([wide]);
});

test.for([
  ["step,loss\n1,0,5\n2,0,4\n", "line 2 has 3 cells under a header of 2"],
  ['step,loss\n1,0.5\n2,"0.4\n3,0.3\n', "a quote is still open at line 3"],
  ['{"step": 1}\n{"step": 2, "lo\n{"step": 3}\n', "line 2 is not one whole JSON record"],
] as const)("what cannot be read of %j is told", ([text, fault]) => {
  expect(parseMetricFile(Buffer.from(text))?.faults[0]).toBe(fault);
});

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
    [{ step: 1, rank: 2, loss: Number.NaN, acc: null }, { note: 1 }],
  ],
  ["x,y\n1,2\n", undefined],
  ["step\n1\n", undefined],
  ['{"step": 1}', undefined],
  ['{\n"step": 1}\n', undefined],
  ['[\n{"step": 1},\n{"step": 2}\n]\n', undefined],
  ["step: 3\nw: 0.5\n", undefined],
  ["Starting the first epoch\nINFO step=1 loss=0.5\nINFO step=2 loss=0.4\n", undefined],
  ["step loss\n1 0.5\nSaved 1 file\nTook 3 s\nLoaded 4 files\n", undefined],
  ['{"id": 1, "label": 0}\n{"id": 2, "label": 1}\n', undefined],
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
  expect(parseMetricFile(EVENTS)?.rows.map(({ at }) => at)).toEqual([1000, 2000, 3000, 4000]);
  expect(rowsIn(EVENTS.subarray(0, -1))).toEqual(SCALARS.slice(0, -1));
  expect(rowsIn(Buffer.concat([EVENTS.subarray(0, -20), Buffer.alloc(20, 0xff)]))).toEqual(SCALARS.slice(0, -1));
});
