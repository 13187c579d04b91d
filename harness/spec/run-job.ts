import { mkdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { messageOf, ProgramFailedError, SetupError } from "../base/errors.ts";
import { shippedFile } from "../base/package-files.ts";
import { mask, maskDeep, secretsIn } from "../base/secrets.ts";
import { Tail } from "../hosts/lines.ts";
import { asShellCode, runTool, startProcess } from "../hosts/process.ts";
import { FOLDER_PLACEHOLDER, shownWord } from "../model/placeholders.ts";
import type { VerifyOptions } from "../model/verify-options.ts";
import { uploadFolder } from "../storage/folders.ts";
import { walk } from "../storage/walk.ts";
import { asBatchJob } from "./batch-job.ts";
import { argvOf, FOLDER_VARIABLE, parseCommand, processCount } from "./command-line.ts";
import { secretsOfJob } from "./job-secrets.ts";
import type { ReadyJob } from "./preflight.ts";
import { type Provenance, provenanceOf } from "./provenance.ts";

export interface JobContext {
  /** A folder of this job's own, for its checkpoints and its batch script. */
  evidenceDir: string;
  print(line: string): void;
  /** Handed in, because a sweep's report is written by a later layer. */
  sweep(
    options: VerifyOptions,
  ): Promise<{ verdict: JobResult["verdict"]; text: string; summary: string; page: string }>;
  signal?: AbortSignal;
}

export interface JobResult extends Provenance {
  name: string;
  /** Its values, if it is a job of a matrix. */
  matrix?: Record<string, string>;
  verdict: "pass" | "fail" | "inconclusive";
  /** The machine, a service or the input kept it from being judged. Its verdict is then `inconclusive`. */
  isError?: true;
  /** Why it did not pass. */
  message?: string;
  /** Of a job that was swept: the verdict in words, and the page. */
  summary?: string;
  page?: string;
  command: string;
  folder: string;
  /** What was added to the caller's environment, with secrets masked. */
  variables: Record<string, string>;
  processes: number;
  exitCode?: number;
  checkpoints?: string;
  uploaded: string[];
  seconds: number;
}

/** What would run, fit to be shown. */
export function resolveJob(
  { job, env }: ReadyJob,
  folder = FOLDER_PLACEHOLDER,
): Pick<JobResult, "command" | "folder" | "variables" | "processes"> {
  const values: NodeJS.ProcessEnv = { ...env, [FOLDER_VARIABLE]: folder };
  const secrets = secretsOfJob(job, env);
  const expanded = job.line.script.replace(/"\$\{(\w+)\}"/g, (whole, name) =>
    values[name] === undefined ? whole : shownWord(mask(values[name], secrets)),
  );
  const argv = job.line.words ? argvOf(job.line, values) : expanded.split(/\s+/);
  const added = Object.entries(env).filter(([name, value]) => value !== process.env[name]);
  return {
    // Words are masked before quoting can change a secret, and the line after, when each flag stands by its value.
    command: mask(job.line.words ? argv.map((word) => shownWord(mask(word, secrets))).join(" ") : expanded, secrets),
    folder: mask(job.folder, secrets),
    variables: Object.fromEntries(
      added.map(([name, value = ""]) => [
        name,
        secretsIn({ [name]: value }).includes(value) ? "***" : mask(value, secrets),
      ]),
    ),
    processes: processCount(argv),
  };
}

export async function runJob(ready: ReadyJob, context: JobContext): Promise<JobResult> {
  const { job, env } = ready;
  const startedAt = Date.now();
  const secrets = secretsOfJob(job, env);
  const checkpoints = job.checkpointDir
    ? resolve(job.folder, job.checkpointDir)
    : join(context.evidenceDir, "checkpoints");
  const result: JobResult = {
    name: job.name,
    matrix: job.combination,
    verdict: "pass",
    ...resolveJob(ready, checkpoints),
    ...maskDeep(await provenanceOf(job.folder, env), secrets),
    uploaded: [],
    seconds: 0,
  };
  try {
    // A sweep runs the job itself, but keeps no checkpoints to upload.
    if (!job.verify || job.uploadCheckpoints.length > 0) {
      const tail = new Tail();
      result.checkpoints = checkpoints;
      result.exitCode = await execute(ready, checkpoints, secrets, {
        ...context,
        print(line) {
          // The tail cuts long lines, and half a secret would no longer be known.
          const masked = mask(line, secrets);
          tail.add(masked);
          context.print(masked);
        },
      });
      if (result.exitCode !== 0)
        throw new ProgramFailedError(`The command exited with code ${result.exitCode}.\n${tail}`);
    }
    for (const target of job.uploadCheckpoints) {
      await upload(checkpoints, target, ready);
      result.uploaded.push(mask(target, secrets));
    }
    if (job.verify) {
      const { verdict, text, summary, page } = await context.sweep(sweepOf(ready));
      const message = verdict === "pass" ? undefined : mask(text, secrets);
      Object.assign(result, { verdict, message, summary: mask(summary, secrets), page });
    }
  } catch (error) {
    context.signal?.throwIfAborted();
    const ending =
      error instanceof ProgramFailedError ? { verdict: "fail" } : { verdict: "inconclusive", isError: true };
    Object.assign(result, ending, { message: mask(messageOf(error), secrets) });
  }
  return { ...result, seconds: (Date.now() - startedAt) / 1000 };
}

async function execute(
  { job, env: given, slurm }: ReadyJob,
  checkpoints: string,
  secrets: string[],
  { evidenceDir, print, signal }: JobContext,
): Promise<number> {
  await Promise.all([checkpoints, evidenceDir].map((folder) => mkdir(folder, { recursive: true })));
  const env = { ...given, PWD: job.folder, [FOLDER_VARIABLE]: checkpoints };
  let wasRefused = false;
  const onLine = (line: string) => {
    wasRefused ||= line.startsWith("sbatch: error:");
    print(line);
  };
  const run = async (command: string[]) => {
    const running = await startProcess(command, { cwd: job.folder, env, onLine });
    signal?.addEventListener("abort", running.kill);
    return asShellCode(await running.exited.finally(() => signal?.removeEventListener("abort", running.kill)));
  };
  if (!slurm) return run(argvOf(job.line, env));
  const code = await asBatchJob(job, { evidenceDir, secrets, print, run });
  if (code !== 0 && wasRefused) throw new SetupError("SLURM did not take the job. What sbatch printed says why.");
  return code;
}

async function upload(folder: string, target: string, { job, env }: ReadyJob): Promise<void> {
  if ((await walk(folder).next()).done)
    throw new ProgramFailedError(`There is nothing to upload to ${target}: the job wrote no file to ${folder}.`);
  if (/^wandb/i.test(target)) {
    await runTool(["python3", shippedFile("spec/wandb_upload.py"), folder, job.name, target.slice("wandb://".length)], {
      cwd: job.folder,
      env,
    });
    return;
  }
  const aws = (await import("./check-aws.ts")).awsFor(env);
  await uploadFolder(folder, await aws.storage(target)).finally(() => aws.close());
}

function sweepOf({ job, env }: ReadyJob): VerifyOptions {
  const values = { ...env, [FOLDER_VARIABLE]: FOLDER_PLACEHOLDER };
  // With no folder named, all that the job writes under its own is its checkpoint.
  const namesFolder = job.checkpointDir || job.command.includes(FOLDER_PLACEHOLDER);
  const added = Object.entries(namesFolder ? values : env).filter(([name, value]) => value !== process.env[name]);
  const wordsOf = (command?: string) => (command === undefined ? undefined : argvOf(parseCommand(command), values));
  return {
    ...job.verify,
    resume: wordsOf(job.verify?.resume),
    resumeAs: wordsOf(job.verify?.resumeAs),
    command: argvOf(job.line, values),
    cwd: job.folder,
    env: Object.fromEntries(added) as Record<string, string>,
    checkpointDir: job.checkpointDir,
  };
}
