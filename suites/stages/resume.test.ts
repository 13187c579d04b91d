// Runs unchanged against the local cloud and against AWS.
import { expect, faults, test } from "spotcheck/vitest";
import { counterJob } from "../../fixtures/counter/job.ts";

test("a two-host spot job resumes where it was interrupted", async ({ launch }) => {
  const job = counterJob({ instanceCount: 2 });
  const [steady, shaken] = await Promise.all([
    launch(job),
    launch(job, { faults: [faults.spotInterruption({ afterStep: 6 })] }),
  ]);

  expect(shaken).toResumeLike(steady);
  expect(shaken).toHaveAttempts(2);
});
