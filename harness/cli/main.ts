#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { SpotcheckError } from "../job/errors.ts";

const BAD_USAGE = 2;

// The notice is about the SDK's future releases, and would head the output of every command.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";

// Each action imports what it needs, so that --help answers at once.
const program = new Command("spotcheck")
  .description("Kill a real training job on purpose, restore it, and check that it came back right.")
  .version(createRequire(import.meta.url)("../../package.json").version)
  .showHelpAfterError("Run spotcheck --help for the commands.")
  .enablePositionalOptions()
  .exitOverride();

program
  .command("up")
  .description("start a local SageMaker, ECR, CloudWatch Logs, STS and S3 for clients in any language")
  .argument(
    "[command...]",
    "run this against the cloud, then stop; without one, stay up and print the variables to export",
  )
  .option("--scenario <file>", "YAML or JSON that says what goes wrong")
  .option("--calls <file>", "on exit, write how often each IAM action was used")
  .passThroughOptions()
  .addHelpText("after", "\nExample:\n  spotcheck up --scenario no-capacity.yml -- python launch.py")
  .action(async (command, options) => {
    process.exitCode = await (await import("./up.ts")).up(command, options);
  });

program
  .command("clean")
  .description("remove what dead runs left on this machine and, with SPOTCHECK_TARGET=aws, stop their SageMaker jobs")
  .option("--run <id>", "also stop this run's jobs, however recently it was heard from")
  .option("--dry-run", "only say which jobs would be stopped")
  .action(async (options) => {
    process.exitCode = await (await import("./clean.ts")).clean(options);
  });

program
  .command("timeline")
  .description("print what happened in a run")
  .argument("<history>", "the history.jsonl that a failed test names")
  .action(async (path: string) => {
    const [{ readHistory }, { formatTimeline }] = await Promise.all([
      import("../history/history-file.ts"),
      import("../report/timeline.ts"),
    ]);
    console.log(formatTimeline(await readHistory(path)));
  });

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof CommanderError))
    console.error(error instanceof SpotcheckError ? `spotcheck: ${error.message}` : error);
  process.exitCode = error instanceof CommanderError && error.exitCode === 0 ? 0 : BAD_USAGE;
}
