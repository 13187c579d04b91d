import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { messageOf, SpotcheckError } from "../base/errors.ts";
import { maskError, secretsIn, secretsOfCommand } from "../base/secrets.ts";
import { repeated, verifyFlags } from "./flags.ts";

const BAD_USAGE = 2;
const SUMMARY = ["--summary <file>", "append a Markdown report, for a pull request or $GITHUB_STEP_SUMMARY"] as const;

// Each action imports what it needs, so that --help answers at once.
const program = new Command("spotcheck")
  .description("Kill a real training job on purpose, restore it, and check that it came back right.")
  .version(createRequire(import.meta.url)("../../package.json").version)
  .showHelpAfterError("Run spotcheck --help for the commands.")
  .addHelpText(
    "after",
    "\nExamples:\n  spotcheck verify -- python train.py --output_dir {checkpoint_dir}\n  spotcheck up -- python launch.py\n  spotcheck run --dry-run",
  )
  .enablePositionalOptions()
  .exitOverride();

const verify = program
  .command("verify")
  .description("try every crash point of an unmodified training program")
  .usage("[options] -- COMMAND...")
  .argument(
    "<command...>",
    "the training command; {checkpoint_dir} or {checkpoint_uri} in it becomes an empty folder or s3:// prefix",
  );
for (const { option } of verifyFlags()) verify.addOption(option);
verify
  .optionsGroup("Over several machines, before --merge:")
  .option("--record <place>", "make the runs that all shards need, and keep them in this folder or s3:// prefix")
  .option("--recording <place>", "with --shard: restart from that recording, and leave the results beside it")
  .optionsGroup("Reports:")
  .option("--preview", "run it once, and show the steps, values and saves that are recognised")
  .option("--write-baseline <file>", "list this sweep's losses there")
  .option("--json <file>", "write the report as JSON")
  .option("--junit <file>", "write it as JUnit XML")
  .option("--html <file>", "write the page here as well as under .spotcheck")
  .option(...SUMMARY)
  .passThroughOptions()
  .addHelpText(
    "after",
    "\nExamples:\n  spotcheck verify -- python train.py\n  spotcheck verify -- python train.py --output_dir {checkpoint_dir}\n\nExit codes: 0 pass, 1 fail, 2 bad input or a fault of the machine, 3 inconclusive",
  )
  .action(async (command, flags) => {
    process.exitCode = await (await import("./verify.ts")).verifyCommand(command, flags);
  });

const replay = program
  .command("replay")
  .description("see a finding of verify again, from a cold start")
  .argument("<folder>", "the finding's folder")
  .action(async (folder, flags) => {
    process.exitCode = await (await import("./verify.ts")).replayCommand(folder, flags);
  });
for (const { name, option } of verifyFlags())
  if (name === "network" || name === "unprotected") replay.addOption(option);

program
  .command("run")
  .description("check all that a spec file's jobs need, and then run them")
  .argument(
    "[files-or-jobs...]",
    "spec files (default: spotcheck.yml), and the names of the jobs to run (default: all)",
  )
  .option("--env <NAME=VALUE>", "set a variable for every job", repeated)
  .option("--dry-run", "do the preflight, and print each command and folder")
  .option("--slurm", "submit each job with sbatch, and wait")
  .option("--shard <index/count>", "run only this machine's share of the jobs, such as 1/4")
  .option("--json <file>", "write the results as JSON")
  .option("--junit <file>", "write them as JUnit XML")
  .option("--html <file>", "write the page that links each job's page here as well as under .spotcheck")
  .option(...SUMMARY)
  .addHelpText("after", "\nExample:\n  spotcheck run jobs.yml resnet --env HOSTS=a,b --dry-run")
  .action(async (words, flags) => {
    process.exitCode = await (await import("./run.ts")).runCommand(words, flags);
  });

program
  .command("init")
  .description("write a first test, for pytest or vitest, and a small program for it")
  .action(async () => (await import("./init.ts")).init());

program
  .command("doctor")
  .description("say what this machine can do, and how to add the rest")
  .action(async () => (await import("./doctor.ts")).doctor());

program
  .command("up")
  .description("start a local SageMaker, ECR, CloudWatch Logs, IAM, STS and S3 for any launcher, and judge its jobs")
  .argument(
    "[command...]",
    "run this against the cloud, then stop; without one, stay up and print the variables to export",
  )
  .option("--scenario <file>", "YAML or JSON that says what goes wrong")
  .option("--check", "exit 1 if a job resumed wrongly or a rule never fired, and 3 if a restart cannot be judged")
  .option("--ignore <name>", "a metric or file not to compare", repeated)
  .option("--allow <parts>", "random, data or both: accept a resume that draws other ones", repeated)
  .option("--tolerance <number>", "the relative difference that does not count")
  .option("--baseline <file>", "accept the losses listed there")
  .option("--json <file>", "write each job's verdict as JSON")
  .option("--junit <file>", "write them as JUnit XML")
  .option(...SUMMARY)
  .option("--calls <file>", "on exit, write how often each IAM action was used")
  .passThroughOptions()
  .addHelpText("after", "\nExample:\n  spotcheck up --check --scenario interrupted.yml -- python launch.py")
  .action(async (command, options) => {
    process.exitCode = await (await import("./up.ts")).up(command, options);
  });

program
  .command("watch")
  .description("check each resume of a real job as it happens; with no command, report on all so far")
  .usage("--records DIR [options] [-- COMMAND...]")
  .argument("[command...]", "the job, which is run once as it is")
  .requiredOption("--records <folder>", "a folder of this job's own, which all its nodes and restarts share")
  .option("--stop", "end a restart that has lost state before its first update, with exit code 1")
  .option("--allow <parts>", "random, data or both: accept a resume that draws other ones", repeated)
  .option("--ignore <name>", "a value not to compare, such as scheduler.last_epoch", repeated)
  .option("--baseline <file>", "accept the losses listed there")
  .optionsGroup("With no command:")
  .option("--write-baseline <file>", "list the losses so far there")
  .option("--json <file>", "write the report as JSON")
  .option("--html <file>", "write the page here, and not under .spotcheck")
  .passThroughOptions()
  .addHelpText(
    "after",
    "\nExamples:\n  spotcheck watch --records /shared/run7/spotcheck --stop -- torchrun --nproc-per-node 8 train.py\n  spotcheck watch --records /shared/run7/spotcheck\n\nExit codes: the job's own; with no command, 0 pass, 1 fail, 2 bad input, 3 inconclusive",
  )
  .action(async (command, flags) => {
    process.exitCode = await (await import("./watch.ts")).watch(command, flags);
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

/** A trace would add nothing to an error of ours, or to a system call's. */
const isExpected = (error: unknown) =>
  error instanceof SpotcheckError || (error instanceof Error && "syscall" in error);

// A reader such as `head` may leave early, and the work should still end in order.
process.stdout.on("error", () => {});

function tell(error: unknown): void {
  maskError(error, [...secretsIn(process.env), ...secretsOfCommand(process.argv)]);
  console.error(isExpected(error) ? `spotcheck: ${messageOf(error)}` : error);
}

// Node's own code for this is 1, which would say that the user's job failed.
process.on("uncaughtException", (error) => {
  tell(error);
  process.exit(BAD_USAGE);
});

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof CommanderError)) tell(error);
  process.exitCode = error instanceof CommanderError && error.exitCode === 0 ? 0 : BAD_USAGE;
}
