import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { SaveReader } from "./save-reader.ts";

async function filesOf(texts: string[]): Promise<string[]> {
  const folder = await mkdtemp(join(tmpdir(), "saves-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  const files = texts.map((_, index) => join(folder, String(index)));
  await Promise.all(files.map((file, index) => writeFile(file, texts[index] ?? "")));
  return files;
}

function readerIn(python: string): SaveReader {
  const reader = new SaveReader(python, process.env);
  onTestFinished(() => reader.close());
  return reader;
}

test("hundreds of files each get their own summary, in order", async () => {
  const weights = Array.from({ length: 250 }, (_, index) => (index % 230) + 0.5);
  const files = await filesOf(weights.map((w) => JSON.stringify({ w })));
  const summaries = await readerIn("python3").read(files);
  expect(summaries.map(({ values }) => values[0]?.size)).toEqual(weights);
});

test("thousands of keys arrive whole, whatever their names", async () => {
  const names = Array.from({ length: 2500 }, (_, index) => `{"values": of layer${index}`);
  const files = await filesOf([JSON.stringify(Object.fromEntries(names.map((name) => [name, 0.5]))), "w: 0.5"]);
  const [many, one] = await readerIn("python3").read(files);
  expect(many?.values.map(({ name }) => name)).toEqual(names);
  expect(one?.values[0]).toMatchObject({ name: "w", kind: "float" });
});

test("without an interpreter, files are still told apart by their bytes", async () => {
  const [one, other] = await readerIn("/no/python").read(await filesOf(["one", "other"]));
  expect(one).toMatchObject({ values: [{ kind: "bytes" }], failure: expect.stringContaining("Cannot start") });
  expect(one?.values).not.toEqual(other?.values);
});
