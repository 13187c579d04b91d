import { appendFileSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { range } from "../../../fixtures/unit/outputs.ts";
import type { EventBody } from "../../history/events.ts";
import { test } from "../../vitest/fixtures.ts";
import { MetricFiles } from "./metric-files.ts";

const rows = (steps: number[]) => steps.map((step) => `${step},0.5\n`).join("");
const table = (steps: number[]) => `step,loss\n${rows(steps)}`;

/** A run in `folder`, which begins with the `restored` files. */
function runIn(folder: string, restored: Record<string, string> = {}) {
  const events: EventBody[] = [];
  let listener = (_event: EventBody & { at: number }) => {};
  const files = new MetricFiles({
    record: (event) => void events.push(event),
    listen(own) {
      listener = own;
    },
  });
  const at = (name: string) => join(folder, name);
  for (const [name, text] of Object.entries(restored)) {
    writeFileSync(at(name), text);
    files.noteExisting(name, at(name), true);
  }
  return {
    at,
    writeSeen(name: string, text: string) {
      appendFileSync(at(name), text);
      files.catchUp(name, at(name));
    },
    print: () => listener({ type: "output", at: 0, attempt: 1, host: "a", line: "" }),
    end(type: EventBody["type"], { rewrote = true, isFinished = true } = {}) {
      for (const name of readdirSync(folder)) files.finish(name, at(name), { rewrote, isFinished }, false);
      files.recordRowsGone(readdirSync(folder));
      return events.filter((event) => event.type === type);
    },
  };
}

const ALL_GONE = [{ file: "m.csv", had: 3, count: 3, index: 0, counters: { step: 1 } }];

test.for<[string, (at: (name: string) => string) => void, object[]]>([
  ["starts it afresh", (at) => writeFileSync(at("m.csv"), table([4])), ALL_GONE],
  ["deletes it", (at) => rmSync(at("m.csv")), ALL_GONE],
  ["drops its last row", (at) => writeFileSync(at("m.csv"), table([1, 2])), [{ count: 1, index: 2 }]],
  ["repeats rows", (at) => appendFileSync(at("m.csv"), rows([2, 3, 4])), []],
  ["renames it", (at) => renameSync(at("m.csv"), at("m.old")), []],
  ["begins a new one beside it", (at) => writeFileSync(at("m2.csv"), table([4])), []],
  ["replaces a save that has a counter", (at) => writeFileSync(at("state.json"), '{"step": 9, "w": 1}\n'), []],
])("the rows gone when a restart %s", ([, act, expected], { scratch }) => {
  const restored = { "m.csv": table([1, 2, 3]), "val.csv": table([1, 2, 3]), "state.json": '{"step": 2, "w": 1}\n' };
  const run = runIn(scratch, restored);
  act(run.at);
  expect(run.end("rows-gone")).toMatchObject(expected);
});

test("a row that is appended to a line that the kill cut short is read", ({ scratch }) => {
  const run = runIn(scratch, { "m.csv": `${table([1, 2])}3,0.` });
  appendFileSync(run.at("m.csv"), "3,0.25\n4,0.125");
  const values = [
    { step: 3, loss: 0.25 },
    { step: 4, loss: 0.125 },
  ];
  expect(run.end("metric-row", { rewrote: false })).toMatchObject(values.map((each) => ({ values: each })));
});

test("the last line of a killed run is not trusted", ({ scratch }) => {
  const run = runIn(scratch);
  run.writeSeen("m.csv", `${table([1])}2,0.`);
  expect(run.end("metric-row", { isFinished: false })).toHaveLength(1);
});

test("a log that cannot be read is named, and predictions, caches and free text are not", ({ scratch }) => {
  const run = runIn(scratch);
  const long = `step,loss,note\n${range(1, 1800)
    .map((step) => `${step},0.5,${"x".repeat(10_000)}\n`)
    .join("")}`;
  const wide = `step${",a".repeat(1000)}\n${range(1, 101)
    .map((step) => `${step}${",1".repeat(1000)}\n`)
    .join("")}`;
  run.writeSeen("cache.csv", long);
  for (const _ of range(1, 9)) run.print();
  run.writeSeen("large.csv", long);
  run.writeSeen("wide.csv", wide);
  run.writeSeen("ragged.csv", `${table([1, 2])}3,0,5\n`);
  run.writeSeen("predictions.csv", `epoch,id,p\n${"1,7,0.5\n".repeat(99)}${"2,7,0.5\n".repeat(99)}2,7,0,5\n`);
  run.writeSeen("train.log", "INFO step 1 done, loss 0.5\n".repeat(700_000));
  expect(run.end("file-unread")).toMatchObject([
    { path: "large.csv", because: "too large", detail: "16 MiB" },
    { path: "ragged.csv", because: "unparsed", detail: "line 4 has 3 cells under a header of 2" },
    { path: "wide.csv", because: "too many" },
  ]);
});

test("a long log that is read as it grows gives each row once, under the header that it was written below", ({
  scratch,
}) => {
  const run = runIn(scratch);
  const [first, second] = [range(1, 3000), range(3001, 4000)];
  run.writeSeen("m.csv", table(first.slice(0, 1500)));
  // Pieces that end in the middle of a row, as a buffer's do.
  const rest = `${rows(first.slice(1500))}step,accuracy\n${rows(second)}`;
  for (let start = 0; start < rest.length; start += 777) run.writeSeen("m.csv", rest.slice(start, start + 777));
  expect(run.end("metric-row").map((event) => "values" in event && event.values)).toEqual([
    ...first.map((step) => ({ step, loss: 0.5 })),
    ...second.map((step) => ({ step, accuracy: 0.5 })),
  ]);
});
