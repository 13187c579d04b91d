import type { Plugin } from "vitest/config";
import { compiledScript } from "../base/package-files.ts";
import { longestLaunchSeconds, readSettings, type SettingsInput } from "../model/settings.ts";
import { skipReporter } from "./skip-reporter.ts";
import { testsThatRan } from "./watched-sources.ts";

/** vitest refuses a tag that is not declared. */
const TAGS = [
  { name: "sagemaker", description: "Meant to run on SageMaker as well as locally" },
  { name: "gpu", description: "Needs GPUs on AWS" },
  { name: "slow", description: "Takes minutes" },
];

/** Time for a test to stop its job and say why, after the job's own timeout. */
const WIND_DOWN_SECONDS = 60;

/**
 * Sets spotcheck up for a vitest run.
 * @example export default defineConfig({ plugins: [spotcheck()] });
 */
export function spotcheck(settings: SettingsInput = {}): Plugin {
  return {
    name: "spotcheck",
    configureVitest({ vitest }) {
      const reporters: unknown[] = vitest.config.reporters;
      if (!reporters.includes(skipReporter)) reporters.push(skipReporter);
      vitest.config.watchTriggerPatterns ??= [];
      vitest.config.watchTriggerPatterns.push({ pattern: /./, testsToRun: (file) => testsThatRan(file, vitest) });
    },
    config: ({ test }) => ({
      test: {
        globalSetup: [compiledScript("vitest/global-setup.js")],
        tags: TAGS.filter(({ name }) => !test?.tags?.some((own) => own.name === name)),
        provide: { spotcheckSettings: settings },
        testTimeout: test?.testTimeout ?? (longestLaunchSeconds(readSettings(settings)) + WIND_DOWN_SECONDS) * 1000,
      },
    }),
  };
}
