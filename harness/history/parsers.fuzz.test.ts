import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import fc from "fast-check";
import { expect } from "vitest";
import { FUZZ, soupOf } from "../../fixtures/unit/fuzzing.ts";
import { historyOfRun } from "../../fixtures/unit/outputs.ts";
import { InputError } from "../base/errors.ts";
import { formatTimeline } from "../report/timeline.ts";
import { test } from "../vitest/fixtures.ts";
import { HistoryWriter, readHistory } from "./history-file.ts";
import { learnDialect } from "./reader/dialect.ts";
import { untangle } from "./reader/line.ts";
import { LiveSteps } from "./reader/live-steps.ts";
import { readingsOf } from "./reader/readings.ts";
import { traceOf } from "./trace.ts";

const output = soupOf(
  ...[
    "step",
    "Epoch ",
    "rank",
    "loss",
    "__proto__",
    "constructor",
    "step=1 ",
    "step=2 ",
    "loss=3 ",
    "=",
    ": ",
    " ",
    ",",
  ],
  ...["1", "0.5", "1e999", "nan", "-inf", "{'", "'}", '"', "[3]\t", "3/9 [00:01<", "]", "\u001b[3m", "\n", "\n", "\r"],
);

test("any number is read back exactly from each format", () => {
  const property = fc.property(fc.nat(), fc.double(), (step, loss) => {
    const text = Object.is(loss, -0) ? "-0.0" : String(loss);
    for (const line of [
      `step=${step} loss=${text}`,
      `{"loss": ${text}, "step": ${step}}`,
      `Step: ${step} | loss: ${text}`,
    ])
      expect(new LiveSteps().add(line)).toEqual([{ step, unit: "step", metrics: { loss } }]);
  });
  fc.assert(property, FUZZ);
});

test("any output gives whole steps and finite positions", () => {
  const property = fc.property(output, (text) => {
    const live = new LiveSteps();
    for (const line of text.split(/[\r\n]/)) {
      expect(untangle(line).join("")).toBe(line);
      expect(live.add(line).filter(({ step }) => !Number.isInteger(step))).toEqual([]);
    }
    const history = historyOfRun(text);
    const { curves } = traceOf(history, learnDialect(readingsOf(history)));
    expect(curves.flatMap(({ points }) => points).filter(({ position }) => !Number.isFinite(position))).toEqual([]);
  });
  fc.assert(property, FUZZ);
});

test("a history that is cut at any byte gives the events before the cut", async ({ scratch }) => {
  const property = fc.asyncProperty(fc.array(fc.string({ unit: "binary" })), fc.nat(), async (lines, cut) => {
    const writer = new HistoryWriter(join(scratch, "history.jsonl"));
    const events = lines.map((line) => ({ type: "output", at: 1, attempt: 1, host: "a", line }) as const);
    for (const event of events) writer.record(event);
    expect((await writer.close()).events).toEqual(events);

    const bytes = await readFile(writer.path);
    const kept = bytes.subarray(0, Math.max(bytes.indexOf("\n"), cut % bytes.length));
    await writeFile(writer.path, kept);
    const whole = String(bytes.subarray(0, kept.length + 1)).split("\n").length - 2;
    expect((await readHistory(writer.path)).events).toEqual(events.slice(0, whole));
  });
  await fc.assert(property, FUZZ);
});

test("a history with a byte changed is shown or refused, and never crashes its reader", async ({ scratch }) => {
  const sample = await readFile(join(import.meta.dirname, "../../fixtures/formats/history-v1.jsonl"));
  const property = fc.asyncProperty(fc.noBias(fc.nat(sample.length - 1)), fc.nat(127), async (place, byte) => {
    await writeFile(join(scratch, "h"), sample.with(place, byte));
    await readHistory(join(scratch, "h")).then(formatTimeline, (error) => expect(error).toBeInstanceOf(InputError));
  });
  await fc.assert(property, FUZZ);
});
