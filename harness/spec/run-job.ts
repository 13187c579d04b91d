import { mkdir, open, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { InputError, messageOf, SpotcheckError } from "../base/errors.ts";
import { shippedFile } from "../base/package-files.ts";
import { mask, secretsIn } from "../base/secrets.ts";
import { readLines, Tail } from "../hosts/lines.ts";
import { asShellCode, runTool, startProcess } from "../hosts/process.ts";
import { FOLDER_PLACEHOLDER, shownWord } from "../model/placeholders.ts";
import type { VerifyOptions } from "../model/verify-options.ts";
import { uploadFolder } from "../storage/folders.ts";
import { walk } from "../storage/walk.ts";
import { argvOf, FOLDER_VARIABLE, parseCommand, processCount } from "./command-line.ts";
import type { ReadyJob } from "./preflight.ts";
import { type Provenance, provenanceOf } from "./provenance.ts";

export interface JobContext {
  /** A folder of this job's own, for its checkpoints and its batch script. */
  evidenceDir: string;
  print(line: string): void;
  /** Handed in, because a sweep's report is written by a later layer. */
  sweep(options: VerifyOptions): Promise<{ verdict: JobResult["verdict"]; text: string }>;
  signal?: AbortSignal;
}

export interface JobResult extends Provenance {
  name: string;
  verdict: "pass" | "fail" | "inconclusive";
  /** Why it did not pass. */
  message?: string;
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
  const secrets = secretsIn(env);
  const expanded = job.line.script.replace(/"\$\{(\w+)\}"/g, (whole, name) =>
    values[name] === undefined ? whole : shownWord(mask(values[name], secrets)),
  );
  const argv = job.line.words ? argvOf(job.line, values) : expanded.split(/\s+/);
  const added = Object.entries(env).filter(([name, value]) => value !== process.env[name]);
  return {
    command: job.line.words ? argv.map((word) => shownWord(mask(word, secrets))).join(" ") : expanded,
    folder: job.folder,
    variables: Object.fromEntries(
      added.map(([name, value = ""]) => [name, secretsIn({ [name]: value }).length > 0 ? "***" : mask(value, secrets)]),
    ),
    processes: processCount(argv),
  };
}

export async function runJob(ready: ReadyJob, context: JobContext): Promise<JobResult> {
  const { job, env } = ready;
  const [startedAt, secrets] = [Date.now(), secretsIn(env)];
  const checkpoints = job.checkpointDir
    ? resolve(job.folder, job.checkpointDir)
    : join(context.evidenceDir, "checkpoints");
  const result: JobResult = {
    name: job.name,
    verdict: "pass",
    ...resolveJob(ready, checkpoints),
    ...(await provenanceOf(job.folder, env)),
    uploaded: [],
    seconds: 0,
  };
  const print = (line: string) => context.print(mask(line, secrets));
  try {
    // A sweep runs the job itself, but keeps no checkpoints to upload.
    if (!job.verify || job.uploadCheckpoints.length > 0) {
      const tail = new Tail();
      result.checkpoints = checkpoints;
      result.exitCode = await execute(ready, checkpoints, {
        ...context,
        print(line) {
          tail.add(line);
          print(line);
        },
      });
      if (result.exitCode !== 0) throw new SpotcheckError(`The command exited with code ${result.exitCode}.\n${tail}`);
    }
    for (const target of job.uploadCheckpoints) {
      await upload(checkpoints, target, ready);
      result.uploaded.push(target);
    }
    if (job.verify) {
      const { verdict, text } = await context.sweep(sweepOf(ready));
      Object.assign(result, { verdict, message: verdict === "pass" ? undefined : text });
    }
  } catch (error) {
    context.signal?.throwIfAborted();
    Object.assign(result, { verdict: "fail", message: mask(messageOf(error), secrets) });
  }
  return { ...result, seconds: (Date.now() - startedAt) / 1000 };
}

async function execute(
  { job, env: given, slurm }: ReadyJob,
  checkpoints: string,
  { evidenceDir, print, signal }: JobContext,
): Promise<number> {
  await Promise.all([checkpoints, evidenceDir].map((folder) => mkdir(folder, { recursive: true })));
  const env = { ...given, PWD: job.folder, [FOLDER_VARIABLE]: checkpoints };
  const [script, log] = [join(evidenceDir, "batch.sh"), join(evidenceDir, "slurm.log")];
  // The script holds no values: they travel in the environment, so the node expands those that are not set here.
  if (slurm) await Promise.all([writeFile(script, `#!/bin/sh\nset -e\n${job.line.script}\n`), writeFile(log, "")]);
  const sbatch = [
    "sbatch",
    "--wait",
    "--export=ALL",
    `--job-name=${job.name}`,
    `--chdir=${job.folder}`,
    `--output=${log.replaceAll("%", "%%")}`,
    script,
  ];

  const running = await startProcess(slurm ? sbatch : argvOf(job.line, env), { cwd: job.folder, env, onLine: print });
  signal?.addEventListener("abort", running.kill);
  const status = await running.exited.finally(() => signal?.removeEventListener("abort", running.kill));
  if (slurm) await readLines((await open(log)).createReadStream(), print);
  return asShellCode(status);
}

async function upload(folder: string, target: string, { job, env }: ReadyJob): Promise<void> {
  if ((await walk(folder).next()).done)
    throw new InputError(`There is nothing to upload to ${target}: the job wrote no file to ${folder}.`);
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
  const added = Object.entries(values).filter(([name, value]) => value !== process.env[name]);
  const resume = job.verify?.resume === undefined ? undefined : argvOf(parseCommand(job.verify.resume), values);
  return {
    ...job.verify,
    resume,
    command: argvOf(job.line, values),
    cwd: job.folder,
    env: Object.fromEntries(added),
    checkpointDir: job.checkpointDir,
  };
}
