import { defineConfig } from "vitest/config";

// Only tests that start no process, since each runs again for every change that Stryker makes.
export default defineConfig({
  test: { include: ["harness/judge/*.test.ts", "harness/**/{retention,polling,rounds,retries}.test.ts"] },
});
