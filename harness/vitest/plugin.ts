import type { Plugin, TestProjectConfiguration, UserWorkspaceConfig } from "vitest/config";
import type { Vitest } from "vitest/node";
import { compiledScript } from "../base/package-files.ts";
import { longestLaunchSeconds, readSettings, type SettingsInput } from "../model/settings.ts";
import { RunReporter } from "./run-reporter.ts";
import { skipReporter } from "./skip-reporter.ts";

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
  const onRun = { name: "spotcheck:run", configureVitest: ({ vitest }) => attachTo(vitest, settings) } satisfies Plugin;
  return {
    name: "spotcheck",
    configureVitest: onRun.configureVitest,
    config: ({ test }) => {
      if (test?.projects) test.projects = carrying(onRun, test.projects);
      return {
        test: {
          globalSetup: [compiledScript("vitest/global-setup.js")],
          tags: TAGS.filter(({ name }) => !test?.tags?.some((own) => own.name === name)),
          provide: { spotcheckSettings: settings },
          testTimeout: test?.testTimeout ?? (longestLaunchSeconds(readSettings(settings)) + WIND_DOWN_SECONDS) * 1000,
        },
      };
    },
  };
}

async function attachTo(vitest: Vitest, settings: SettingsInput): Promise<void> {
  const reporters: unknown[] = vitest.config.reporters;
  // Each project may have the plugin, and they share the run.
  const earlier = reporters.find((each) => each instanceof RunReporter);
  const reporter = earlier ?? new RunReporter(vitest);
  reporter.settings.push(readSettings(settings));
  if (earlier) return;
  reporters.push(skipReporter, reporter);
  const { watch, changed, related } = vitest.config;
  if (!watch && !changed && !related) return;
  await (await import("./selection/select.ts")).selectByPrograms(vitest, reporter.settings);
}

/** vitest hands itself to the plugins of projects, and not to the root's. One with no tests stands in for those in other files. */
function carrying(plugin: Plugin, projects: TestProjectConfiguration[]): TestProjectConfiguration[] {
  const isInline = (project: unknown): project is UserWorkspaceConfig =>
    typeof project === "object" && !(project instanceof Promise);
  const standIn = { test: { name: "spotcheck:run", include: [] } };
  return [...projects, ...(projects.every(isInline) ? [] : [standIn])].map((project) =>
    isInline(project) ? { ...project, plugins: [...(project.plugins ?? []), plugin] } : project,
  );
}
