import { defineConfig } from "vitest/config";

// Only tests that start no process, since each runs again for every change that Stryker makes.
export default defineConfig({
  test: {
    include: [
      "harness/{judge,history/reader,sweep/plan}/**/*.test.ts",
      "harness/**/{resumes-like,retention,transient-errors,rounds,retries}.test.ts",
    ],
    env: { FUZZ_RUNS: "30" },
  },
});
