// A batch script under SLURM's rules. python/slurm carries them out inside each run.

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { join as joinWords } from "shlex";
import { InputError, ProgramFailedError, SetupError } from "../../base/errors.ts";
import { groupBy } from "../../base/group-by.ts";
import { shippedFile } from "../../base/package-files.ts";
import type { History } from "../../history/events.ts";
import { deedsOf, type SlurmDeed } from "../../history/slurm-deeds.ts";
import { type Trace, traceOf } from "../../history/trace.ts";
import { findProgram } from "../../hosts/find-program.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import type { RunEnd, RunRequest } from "../../hosts/runner.ts";
import { WARNING_SIGNALS } from "../../model/signals.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import type { Comeback } from "../run/launch-options.ts";
import type { Plugin } from "../run/plugin.ts";
import type { Notice, Scheduler, SchedulerNote, WarnedRun } from "./scheduler.ts";
import { standIn } from "./slurm-stand-ins.ts";

const COMMANDS = ["sbatch", "srun", "scontrol", "scancel", "squeue", "sacct", "module", "ml", "date"];

type Submitted = NonNullable<Comeback["submitted"]> & { text?: string };

export const isSbatch = ([program = ""]: string[]): boolean => basename(program) === "sbatch";

export function slurm(options: SweepOptions): Scheduler | undefined {
  const { scheduler, command, resume, resumeAs } = options;
  if (scheduler !== "slurm" && !isSbatch(command)) return undefined;
  for (const [flag, words] of Object.entries({ "--resume": resume, "--resume-as": resumeAs }))
    if (words && !(isSbatch(words) && isSbatch(command)))
      throw new InputError(`Under SLURM, both the command and ${flag} must begin with sbatch and name a batch script.`);
  return { plugins: [asJob], noticesFor: (run) => noticesFor(run, options), comebackAfter, notesOn };
}

function noticesFor({ slurm }: Trace, { signal: given, graceSeconds }: SweepOptions): [Notice, ...Notice[]] {
  const [{ warning } = {}] = deedsOf(slurm, "accepted");
  if (given !== "SIGTERM" && given !== warning?.signal)
    throw new InputError(
      `Under SLURM the job asks for its own warning. Leave out --signal, and give sbatch or the script --signal=${given.slice(3)}@90.`,
    );
  const timeLimit: Notice = { by: "the time limit", signal: "SIGTERM", graceSeconds };
  const preemption: Notice = { by: "a preemption", signal: "SIGTERM", trigger: "SIGHUP", graceSeconds };
  if (!warning) return [timeLimit, preemption];
  const signal = WARNING_SIGNALS.find((each) => each === warning.signal);
  if (!signal)
    throw new InputError(
      `--signal=${warning.spelling} is no warning that a program can save on. Ask for USR1, USR2 or TERM.`,
    );
  const untilTheLimit = Math.max(1, Math.min(warning.seconds, graceSeconds));
  return [{ by: "its warning", signal, trigger: "SIGUSR1", graceSeconds: untilTheLimit, next: timeLimit }, preemption];
}

function comebackAfter({ slurm }: Trace): Comeback | undefined {
  const [{ restarts = 0 } = {}] = deedsOf(slurm, "accepted");
  const [again] = deedsOf(slurm, "submitted itself");
  const submitted = again && { words: again.words, cwd: again.cwd, env: again.env };
  return submitted || restarts > 0 ? { restarts: restarts + 1, submitted } : undefined;
}

function notesOn({ trace }: { trace: Trace }, warned: WarnedRun[]): SchedulerNote[] {
  const all = [trace, ...warned.map((run) => run.trace)].flatMap(({ slurm }) => slurm);
  const [first, ...later] = warned;
  const [accepted] = deedsOf(all, "accepted");
  if (!accepted) return [];
  const leftOut = [...groupBy(deedsOf(all, "left out"), ({ command }) => command)].map(([command, own]) => ({
    command,
    options: [...new Set(own.flatMap(({ options }) => options))],
  }));
  const asks = (did: SlurmDeed["did"]) => deedsOf(all, did).length > 0;
  return [
    {
      about: "SLURM",
      accepted,
      leftOut,
      modules: [...new Set(deedsOf(all, "loaded").flatMap(({ modules }) => modules))],
      comesBack: asks("submitted itself") ? "submitted" : asks("asked for a requeue") ? "requeued" : undefined,
      wasWarned: warned.some(({ wasMissed }) => !wasMissed),
      missesHandler: Boolean(first?.trace.warned?.missed && !first.wasMissed),
      submitsOthers: asks("submitted another"),
      missesPreemption: later.some((run) => run.trace.warned?.missed),
    },
  ];
}

const asJob: Plugin = async (sweep) => {
  const { options, exchange } = sweep;
  if (process.platform !== "linux")
    throw new SetupError(
      "SLURM's rules are followed only on Linux. Sweep in a container, or sweep the program itself.",
    );
  const main = [(await sweep.runner).python, "-ISB", shippedFile("python/slurm/main.py")];
  // With -p, bash reads no file of the user's. Unlike sh, it passes on the functions that a script exports.
  const bash = findProgram("bash");
  const scriptOf = (name: string) => (real?: string) =>
    `#!${bash ? `${bash} -p` : "/bin/sh"}\nexec ${joinWords([...main, name, ...(name === "date" ? [real ?? "/bin/date"] : [])])} "$@"\n`;
  const withStandIns = standIn(sweep, Object.fromEntries(COMMANDS.map((name) => [name, scriptOf(name)])));
  const isLauncher = !isSbatch(options.command);
  let launched: Submitted | undefined;

  function afterLauncher({ history, end }: { history: History; end: RunEnd }) {
    if (launched) return;
    const ending = end.code === 0 ? "ended" : `failed with exit code ${end.code}`;
    throw new ProgramFailedError(
      `The command ${ending} and submitted no job. --scheduler slurm is for a command that calls sbatch. To sweep a batch script, give: sbatch SCRIPT\n${traceOf(history, []).tail.slice(-15).join("\n")}`,
    );
  }

  return {
    afterLauncher: isLauncher ? afterLauncher : undefined,
    async attach({ isRestart, launch, comeback = isRestart ? (launch.comeback ?? { restarts: 1 }) : { restarts: 0 } }) {
      const folder = scratchFolder("job", exchange);
      const read = (name: string) => (existsSync(join(folder, name)) ? readFileSync(join(folder, name), "utf8") : "");
      const again = launch.isChanged ? undefined : comeback.submitted;
      const submitted: Submitted | undefined = again
        ? { ...launched, ...again, env: { ...launched?.env, ...again.env } }
        : launched;
      const order = {
        restarts: comeback.restarts,
        isSubmittedAgain: Boolean(comeback.submitted),
        text: submitted?.text,
      };
      writeFileSync(join(folder, "order"), JSON.stringify({ ...order, killWaitSeconds: options.graceSeconds }));
      let given: RunRequest["env"] = {};
      return {
        env: { SPOTCHECK_SLURM: folder },
        amend(plain) {
          const { command, cwd, env, ...request } = withStandIns({
            ...plain,
            env: { ...plain.env, ...submitted?.env },
          });
          given = env;
          const words =
            isLauncher && !submitted ? ["launcher", ...command] : ["job", ...(submitted?.words ?? command.slice(1))];
          return { ...request, command: [...main, ...words], cwd: submitted?.cwd ?? cwd, env };
        },
        account() {
          if (read("submitted") && !launched) launched = withOwnVariables(JSON.parse(read("submitted")), given);
          const deeds: SlurmDeed[] = read("journal")
            .split("\n")
            .slice(0, -1)
            .map((line) => JSON.parse(line));
          const refused = deedsOf(deeds, "refused").find(({ command }) => command === "sbatch");
          if (refused && deedsOf(deeds, "accepted").length === 0) throw new InputError(`sbatch: ${refused.reason}.`);
          return deeds.map((deed) => ({ type: "slurm", attempt: 1, deed }));
        },
        release: () => removeFolder(folder),
      };
    },
  };
};

/** Each run has its own S3 and its own files for the probe, so only what the launcher itself set is kept. */
function withOwnVariables(submitted: Submitted, given: RunRequest["env"]): Submitted {
  const own = Object.entries(submitted.env).filter(
    ([name, value]) => value !== given[name] && !name.startsWith("SPOTCHECK_"),
  );
  return { ...submitted, env: Object.fromEntries(own) };
}
