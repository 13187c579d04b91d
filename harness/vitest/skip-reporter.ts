import type { Reporter, TestModule } from "vitest/node";

/** A run in which everything was skipped exits 0 and looks green, so its end lists what was not tested, and why. */
export const skipReporter: Reporter = {
  onTestRunEnd(modules: readonly TestModule[]) {
    const reasons = modules
      .flatMap((module) => [...module.children.allTests("skipped")])
      .flatMap((test) =>
        test
          .annotations()
          .flatMap(({ type, message }) =>
            type === "skipped" ? [`  ${test.fullName}: ${message.split("\n")[0]}`] : [],
          ),
      );
    if (reasons.length > 0) process.stderr.write(`spotcheck skipped:\n${reasons.join("\n")}\n`);
  },
};
