import { execFileSync } from "node:child_process";
import { defineConfig } from "vitest/config";
import { pythonPackages } from "./fixtures/python-packages.ts";
import { SlowestFirst } from "./fixtures/sequencer.ts";
import { TAGS } from "./fixtures/tags.ts";
import { readSettings } from "./harness/model/settings.ts";
import { spotcheck } from "./harness/vitest/plugin.ts";

// The suites import the compiled package, as its users do.
execFileSync("npm", ["run", "--silent", "build"], { stdio: "inherit" });

const { target, python } = readSettings({ python: pythonPackages });

export default defineConfig({
  plugins: [spotcheck({ python: pythonPackages })],
  test: {
    include: ["harness/**/*.test.ts", "suites/**/*.test.ts"],
    tags: [...TAGS],
    server: { deps: { external: [/\/dist\//] } },
    // On AWS, the credentials may well be those of the machine's own role.
    env: target === "aws" ? {} : { AWS_EC2_METADATA_DISABLED: "true" },
    // An interpreter that was given, as in the buildspecs, may have old API models or none.
    globalSetup: typeof python === "string" ? [] : ["fixtures/traffic/global-setup.ts"],
    // Much of a test is spent waiting for the processes that it starts.
    maxWorkers: 3,
    // Elsewhere vitest orders the files by their times in the last run, or shuffles them for the flakes soak.
    sequence: process.env.CI ? { sequencer: SlowestFirst } : {},
    // On AWS a job waits for capacity and takes minutes to start, which the plugin's own default allows for.
    ...(target === "aws" ? {} : { testTimeout: 300_000 }),
    expect: { poll: { timeout: 60_000 } },
  },
});
