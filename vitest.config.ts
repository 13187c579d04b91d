import { defineConfig } from "vitest/config";
import { pythonPackages } from "./fixtures/python-packages.ts";
import { spotcheck } from "./harness/vitest/plugin.ts";

export default defineConfig({
  plugins: [spotcheck({ python: pythonPackages })],
  test: {
    include: ["harness/**/*.test.ts", "suites/**/*.test.ts"],
    globalSetup: ["scripts/build-first.ts"],
    server: { deps: { external: [/\/dist\//] } },
    env: { AWS_EC2_METADATA_DISABLED: "true", AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true" },
    maxWorkers: 2,
    testTimeout: 600_000,
    expect: { poll: { timeout: 60_000 } },
  },
});
