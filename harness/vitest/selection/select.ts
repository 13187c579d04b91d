// vitest follows imports to find the tests that a change concerns, and a training script is none.
import type { Vitest } from "vitest/node";
import { InputError } from "../../base/errors.ts";
import { printProgress } from "../../base/progress.ts";
import { runTool } from "../../hosts/process.ts";
import type { Settings } from "../../model/settings.ts";
import { isInside } from "../../report/paths.ts";
import { isProgramText, type TestFile, testsAffectedBy } from "./affected.ts";
import { sourcesOf } from "./programs.ts";
import { readTestCode } from "./test-code.ts";

/** Has `--changed`, `vitest related` and watch mode select the tests whose jobs a file is part of. */
export async function selectByPrograms(vitest: Vitest, settings: Settings[]): Promise<void> {
  const { config } = vitest;
  const isOutput = (path: string) =>
    settings.some(({ evidenceDir, summary }) => isInside(evidenceDir, path) || path === summary);
  const changed = (config.related ?? (await changedFiles(vitest)))?.filter((path) => !isOutput(path));
  let tests = changed ? await readTests(vitest) : [];
  if (changed) {
    // git puts a name with unusual letters in quotes, and vitest leaves them on.
    const affected = changed.flatMap((path) =>
      /"$/.test(path) ? tests.map(({ file }) => file) : testsAffectedBy(path, tests),
    );
    config.related = [...new Set([...changed, ...affected])];
  }
  if (!config.watch) return;

  // The watcher cannot wait for an answer, so the tests are read again while each run goes on.
  let reading: Promise<unknown> | undefined;
  (config.reporters as unknown[]).push({
    onTestRunStart() {
      reading = readTests(vitest).then((read) => {
        tests = read;
      });
    },
    onTestRunEnd: () => reading,
  });
  config.watchTriggerPatterns ??= [];
  config.watchTriggerPatterns.push({
    pattern: /./,
    testsToRun(path) {
      const affected = !isOutput(path) && isProgramText(path, tests) ? testsAffectedBy(path, tests) : [];
      // No answer leaves the change to vitest.
      return affected.length > 0 ? affected : undefined;
    },
  });
}

async function readTests(vitest: Vitest): Promise<TestFile[]> {
  const tests = (await vitest.globTestSpecifications()).map(async (specification) => ({
    file: specification.moduleId,
    // One that cannot be read is run, and then says why.
    sources: await readTestCode(specification)
      .then(sourcesOf)
      .catch(() => [{ is: "unknown" } as const]),
  }));
  return (await Promise.all(tests)).filter(({ sources }) => sources.length > 0);
}

async function changedFiles({ config, vcs }: Vitest): Promise<string[] | undefined> {
  const { changed, root, experimental } = config;
  if (!changed) return undefined;
  if (!vcs) {
    printProgress("vitest 4.1.0 does not tell which files changed, so every test runs. Upgrade it for --changed.");
    config.changed = false;
    return undefined;
  }
  // vitest takes git's error for an empty list, and a shallow clone would then pass with nothing run.
  if (typeof changed === "string" && (experimental.vcsProvider ?? "git") === "git")
    await runTool(["git", "merge-base", changed, "HEAD"], { cwd: root }).catch((cause) => {
      throw new InputError(
        `git cannot tell what changed since ${changed}. Check that name, and fetch the history: actions/checkout needs "fetch-depth: 0".`,
        { cause },
      );
    });
  return vcs.findChangedFiles({ root, changedSince: changed });
}
