import { expect, test } from "vitest";
import { declaredOptions } from "../model/verify-options.ts";
import { specJsonSchema, specSchema } from "./schema.ts";

test("the JSON Schema that ships is the current one (vitest -u rewrites it)", async () => {
  await expect(`${JSON.stringify(specJsonSchema(), null, 2)}\n`).toMatchFileSnapshot("../../spec.schema.json");
});

test("every option of verify can be given, under verify or as a field of the job", () => {
  const samples = { text: "a", command: "a b", list: ["a"], pairs: { a: "b" }, switch: true, number: 2 };
  const ofTheJob = { command: "train {ranks}", location: "cwd", env: { A: "b" }, checkpointDir: "out" };
  const others = declaredOptions.filter(([name]) => name !== "cwd" && !(name in ofTheJob));
  const verify = Object.fromEntries(others.map(([name, { spelling }]) => [name, samples[spelling]]));
  expect(specSchema.parse({ jobs: { a: { ...ofTheJob, verify } } }).jobs.a).toMatchObject({ ...ofTheJob, verify });
  expect(verify).toMatchObject({ signal: "a", resumeRanks: 2 });
});
