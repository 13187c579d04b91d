import { join } from "node:path";
import { expect } from "vitest";
import { readSettings } from "../model/settings.ts";
import { describeEvent } from "../report/sweep-events.ts";
import type { SweepEvent } from "../sweep/outcome.ts";
import { test } from "../vitest/fixtures.ts";
import { sweepAndReport } from "./verify.ts";

// Slow only when it starts from nothing, and with a hundred states to a save, so that the estimate is long and the sweep is not.
const PROGRAM = `
import pathlib, sys, time
folder = pathlib.Path(sys.argv[1])
if any(folder.iterdir()): sys.exit("torn")
for step in 1, 2:
    time.sleep(1.2)
    print(f"step={step} loss=1")
    for shard in range(30): (folder / f"{step}-{shard}").write_text("weights")`;

test("a long sweep tells of each kind of problem once, as soon as it meets one", async ({ machine, scratch }) => {
  const told: string[] = [];
  const stop = new AbortController();
  const tell = (event: SweepEvent) => {
    if (event.is !== "progress") told.push(...describeEvent(event));
    else if (event.done === 2) stop.abort(new Error("seen enough"));
  };
  const command = [machine.python, "-c", PROGRAM, "{checkpoint_dir}"];
  const settings = readSettings({ evidenceDir: join(scratch, "evidence"), python: machine.python });
  await expect(
    sweepAndReport({ command, jobs: 1, exhaustive: true }, settings, { tell, signal: stop.signal }),
  ).rejects.toThrow("seen enough");
  expect(told.filter((line) => line.startsWith("Not yet"))).toEqual([
    expect.stringMatching(/restart-failed, killed .*: torn$/),
  ]);
});
