import type { Plugin } from "vitest/config";
import { compiledScript } from "../settings/package-files.ts";
import { longestLaunchSeconds, readSettings, type SettingsInput } from "../settings/settings.ts";

/** Time for a test to stop its job and say why, after the job's own timeout. */
const WIND_DOWN_SECONDS = 60;

/**
 * Sets spotcheck up for a vitest run.
 * @example export default defineConfig({ plugins: [spotcheck()] });
 */
export function spotcheck(settings: SettingsInput = {}): Plugin {
  return {
    name: "spotcheck",
    config: ({ test }) => ({
      test: {
        globalSetup: [compiledScript("vitest/global-setup.js")],
        env: { AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true" },
        provide: { spotcheckSettings: settings },
        testTimeout: test?.testTimeout ?? (longestLaunchSeconds(readSettings(settings)) + WIND_DOWN_SECONDS) * 1000,
      },
    }),
  };
}
