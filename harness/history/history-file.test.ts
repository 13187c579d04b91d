import { appendFile, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { test } from "../vitest/fixtures.ts";
import { HistoryWriter, readHistory } from "./history-file.ts";

const step = {
  type: "step",
  at: 1,
  attempt: 1,
  host: "algo-1",
  step: 1,
  metrics: { loss: Number.NaN, norm: Infinity },
} as const;

test("NaN survives, and so does a file that a kill cut or an editor saved", async ({ scratch }) => {
  const writer = new HistoryWriter(join(scratch, "history.jsonl"));
  writer.record(step);
  expect((await writer.close()).events).toEqual([step]);

  await writeFile(
    writer.path,
    `\ufeff${(await readFile(writer.path, "utf8")).replaceAll("\n", "\r\n\r\n")}{"type":"out`,
  );
  expect((await readHistory(writer.path)).events).toEqual([step]);

  await appendFile(writer.path, `\n${JSON.stringify(step)}\n`);
  await expect(readHistory(writer.path)).rejects.toThrow("Line 5");
});

test.for([
  ["", "is not a spotcheck history"],
  ['{"format":"spotcheck-history","version":3}', "Upgrade spotcheck"],
] as const)("the file %j is refused", async ([text, message], { scratch }) => {
  await writeFile(join(scratch, "h"), text);
  await expect(readHistory(join(scratch, "h"))).rejects.toThrow(message);
});

test("steps past 64 MiB are refused, and those before them are kept", async ({ scratch }) => {
  const writer = new HistoryWriter(join(scratch, "history.jsonl"));
  const large = { ...step, host: "x".repeat(2 ** 24) };
  for (let count = 0; count < 4; count++) writer.record(large);
  expect(() => writer.record(large)).toThrow("Print a step line less often");
  expect((await writer.close()).events).toHaveLength(4);
});

test("a password that is also one of spotcheck's words is masked only in the user's text", async ({ scratch }) => {
  const writer = new HistoryWriter(join(scratch, "history.jsonl"), ["output"]);
  writer.record({ type: "output", attempt: 1, host: "a", line: "login output" });
  expect((await writer.close()).events).toMatchObject([{ type: "output", line: "login ***" }]);
});
