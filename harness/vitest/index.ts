import { expect } from "vitest";
import { matchers, type SpotcheckMatchers } from "./matchers.ts";

declare module "vitest" {
  // biome-ignore lint/suspicious/noExplicitAny: must repeat vitest's own type parameter
  interface Matchers<T = any> extends SpotcheckMatchers {}
}

expect.extend(matchers);

// When vitest is killed, a worker that is waiting for a job would carry on, and so would the job.
if (process.connected) process.once("disconnect", () => process.kill(process.pid, "SIGKILL"));

export { describe, expect } from "vitest";
export { faults } from "../model/faults.ts";
export { preflight } from "../spec/preflight.ts";
export { test } from "./fixtures.ts";
export { specTests } from "./spec-tests.ts";
