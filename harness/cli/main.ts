#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { SpotcheckError } from "../job/errors.ts";

const BAD_USAGE = 2;

// Each action imports what it needs, so that --help answers at once.
const program = new Command("spotcheck")
  .description("Kill a real training job on purpose, restore it, and check that it came back right.")
  .version(createRequire(import.meta.url)("../../package.json").version)
  .showHelpAfterError("Run spotcheck --help for the commands.")
  .exitOverride();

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
