import { defineConfig } from "vitest/config";
import { pythonPackages } from "./fixtures/python-packages.ts";
import { spotcheck } from "./harness/vitest/plugin.ts";

export default defineConfig({
  plugins: [spotcheck({ python: pythonPackages })],
  test: {
    include: ["harness/**/*.test.ts", "suites/**/*.test.ts"],
    // These need a container engine and the images of containers/.
    exclude: process.env.WITH_CONTAINERS ? [] : ["suites/containers/**"],
    globalSetup: ["scripts/build-first.ts"],
    server: { deps: { external: [/\/dist\//] } },
    env: { AWS_EC2_METADATA_DISABLED: "true" },
    maxWorkers: 2,
    testTimeout: 300_000,
    expect: { poll: { timeout: 60_000 } },
  },
});
