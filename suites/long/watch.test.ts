// @module-tag long
// The rules have their tests in harness/python/tests. The `watch` soak kills these jobs 50 times, and drops each part.

import { expect } from "spotcheck/vitest";
import { test } from "../../fixtures/programs.ts";
import { commandOf, reportOn, startWatched } from "../../fixtures/watch/jobs.ts";

test.for([
  { job: "trainer", dropped: "optimizer" },
  { job: "lightning", dropped: "schedule" },
  { job: "fsdp", dropped: "optimizer" },
  { job: "flax", dropped: "weights" },
] as const)(
  "a watched $job job resumes, and is stopped without its $dropped",
  async ({ job, dropped }, { folder: newFolder, machine }) => {
    const folder = await newFolder({});
    const command = await commandOf(job, machine.python, folder);
    expect((await startWatched(command, folder, { afterSteps: 13 })).said).toEqual([]);
    expect((await startWatched(command, folder, { afterSteps: 1 })).said).toEqual([
      expect.stringMatching(
        /^spotcheck: PASS Resumed from the save at step \d+, and matched on weights, optimizer, schedule/,
      ),
    ]);
    expect(await startWatched([...command, dropped], folder, { afterSteps: 1 })).toMatchObject({
      exitCode: 1,
      steps: 0,
    });

    const { resumes, findings } = await reportOn(folder);
    expect(resumes).toMatchObject([{ verdict: "pass" }, { verdict: "fail", wasStopped: true }]);
    expect(findings[0].state[0].part).toBe(dropped);
    expect(findings[0].source[0].file).toContain(`watched_${job}.py`);
  },
);
