import { expect, inject } from "vitest";
import { leaveJobsTo, stopStartedJobs } from "../sagemaker/launcher/started-jobs.ts";
import { matchers, type SpotcheckMatchers } from "./matchers.ts";

declare module "vitest" {
  // biome-ignore lint/suspicious/noExplicitAny: must repeat vitest's own type parameter
  interface Matchers<T = any> extends SpotcheckMatchers {}
}

expect.extend(matchers);

// When vitest is killed, a worker that is waiting for a job would carry on, and so would the job.
if (process.connected)
  process.once("disconnect", () => {
    stopStartedJobs("vitest has ended");
    process.kill(process.pid, "SIGKILL");
  });
leaveJobsTo((inject as (key: string) => string | undefined)("spotcheckJobNotes"));

export { describe, expect } from "vitest";
export { faults } from "../model/faults.ts";
export { preflight } from "../spec/preflight.ts";
export { test } from "./fixtures.ts";
export { specTests } from "./spec-tests.ts";
