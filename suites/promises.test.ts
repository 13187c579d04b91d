// What a release offered or stored must work in every later one. Add to these samples and lists; never edit them.
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { readHistory } from "spotcheck";
import { restore } from "spotcheck/trainer";
import { expect, test } from "spotcheck/vitest";
import { SPOTCHECK } from "../fixtures/checkout.ts";

const sample = (name: string) => join(import.meta.dirname, "../fixtures/formats", name);

test("a version 1 history is read and judged", async () => {
  const history = await readHistory(sample("history-v1.jsonl"));
  expect(history).toHaveAttempts(2);
  expect(history).toKeepCheckpoints([2, 3]);
  expect((await execa(process.execPath, [SPOTCHECK, "timeline", history.path])).stdout).toContain(
    "FAULT worker-kill of rank 0 at iteration 3",
  );
});

test("a version 1 run folder is restored, with its own loop and retention", async ({ session, scratch }) => {
  await cp(sample("run-v1"), scratch, { recursive: true });
  const result = await (await restore(scratch, { session, config: { epochs: 4 } })).fit();
  expect(result).toHaveIterations({ total: 4, sinceRestore: 1 });
  expect(result).toKeepCheckpoints([3, 4]);
});

test("the exported values and the flags are those of the API report", async () => {
  const entries = {
    ".": import("spotcheck"),
    config: import("spotcheck/config"),
    trainer: import("spotcheck/trainer"),
    vitest: import("spotcheck/vitest"),
    worker: import("spotcheck/worker"),
  };
  const exported = Object.entries(entries).map(async ([entry, module]) =>
    Object.keys(await module)
      .sort()
      .map((name) => `export ${entry} ${name}`),
  );
  const flags = ["verify", "replay", "run", "init", "doctor", "up", "clean", "timeline"].map(async (command) => {
    const { stdout } = await execa(process.execPath, [SPOTCHECK, command, "--help"]);
    return [...stdout.matchAll(/^ {2}(?:-\w, )?(--[\w-]+)/gm)].map(([, flag]) => `spotcheck ${command} ${flag}`).sort();
  });
  await expect(`${(await Promise.all([...exported, ...flags])).flat().join("\n")}\n`).toMatchFileSnapshot(
    sample("api-report.txt"),
  );
});
