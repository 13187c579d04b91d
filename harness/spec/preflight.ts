import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { eachSettled } from "../base/concurrency.ts";
import { InputError } from "../base/errors.ts";
import { groupBy } from "../base/group-by.ts";
import { suggest } from "../base/nearest.ts";
import { mask, secretsIn } from "../base/secrets.ts";
import { validate } from "../base/validate.ts";
import { findProgram } from "../hosts/find-program.ts";
import { runTool } from "../hosts/process.ts";
import { checkNeeds } from "./check-needs.ts";
import { argvOf, parseCommand } from "./command-line.ts";
import { secretsOfJob } from "./job-secrets.ts";
import type { SpecJob } from "./load.ts";
import type { NeedsInput } from "./needs.ts";
import { PRESETS, withPresets } from "./presets.ts";
import { needsSchema } from "./schema.ts";

export interface RunFlags {
  /** From the command line. */
  env?: Record<string, string>;
  slurm?: boolean;
}

/** A job that has all it needs. */
export interface ReadyJob {
  job: SpecJob;
  env: NodeJS.ProcessEnv;
  slurm: boolean;
}

/** Checks all the jobs, and throws one error that lists everything missing. */
export async function preflightJobs(
  jobs: SpecJob[],
  { env: given, slurm = false }: RunFlags = {},
): Promise<ReadyJob[]> {
  const ready = jobs.map((job) => ({
    job,
    slurm,
    env: { ...process.env, ...given, ...sagemakerVariables(job), ...job.env },
  }));
  const problems = await eachSettled(ready, 8, problemsOf);
  const lacking = ready.flatMap((each, index) =>
    problems[index]?.length ? { ...each, missing: problems[index] } : [],
  );
  // The jobs of one matrix mostly lack the same.
  const sections = [...groupBy(lacking, ({ job, missing }) => `${job.key}\n${missing}`).values()].flatMap((alike) =>
    alike.slice(0, 1).map(({ job, missing }) => {
      const others = alike.length > 1 ? ` and ${alike.length - 1} more of its matrix` : "";
      const secrets = alike.flatMap((each) => secretsOfJob(each.job, each.env));
      return section(`${job.name}${others} (${job.file})`, missing, secrets);
    }),
  );
  if (sections.length > 0) throw new InputError(`Preflight failed, so nothing was run.\n${sections.join("\n")}`);
  return ready;
}

/**
 * Throws with everything that is missing. Returns this process's variables with the fallbacks' values added.
 * @example await preflight({ presets: ["wandb"], programs: ["mpirun"], requires: { HOSTS: { hint: "Machine names" } } })
 */
export async function preflight(given: NeedsInput): Promise<NodeJS.ProcessEnv> {
  const own = validate(needsSchema, given, "these requirements");
  const presets = own.presets.map(
    (name) => PRESETS[name] ?? refuse(`There is no preset "${name}". ${suggest(name, Object.keys(PRESETS))}`),
  );
  const needs = withPresets(own, presets);
  const env = { ...process.env };
  const cwd = process.cwd();
  const missing = await checkNeeds(needs, [], { env, cwd, slurm: false });
  if (needs.aws) {
    const { checkAws } = await import("./check-aws.ts");
    missing.push(...(await checkAws([], undefined, env, cwd)));
  }
  return missing.length > 0 ? refuse(section("Preflight failed", missing, secretsIn(env))) : env;
}

async function problemsOf({ job, env, slurm }: ReadyJob): Promise<string[]> {
  const { folder: cwd, needs, line, sagemaker } = job;
  const exists = existsSync(`${cwd}/.`);
  const restarting = [job.verify?.resume, job.verify?.resumeAs].map((command) => parseCommand(command ?? ""));
  const used = [...new Set([line, ...restarting].flatMap(({ variables }) => variables))];
  const isSetLater = (name: string) => name === "PWD" || (slurm && name.startsWith("SLURM_"));
  const missing = await checkNeeds(
    needs,
    used.filter((name) => !isSetLater(name)),
    {
      env,
      cwd: exists ? cwd : ".",
      slurm,
    },
  );
  if (!exists) missing.push(`The folder ${cwd} does not exist. Correct location or referenceDirectory.`);

  const [program = ""] = slurm ? ["sbatch"] : argvOf(line, env);
  const isFound = program.includes("/") ? !exists || existsSync(resolve(cwd, program)) : findProgram(program, env.PATH);
  if (!isFound && !program.startsWith("$") && !needs.programs.includes(program))
    missing.push(`${program} is not on PATH. Install it, or activate the environment that has it.`);
  if (slurm && job.verify)
    missing.push("A sweep runs on this machine, not through SLURM. Leave out --slurm, or this job.");

  const buckets = job.uploadCheckpoints.filter((target) => /^s3:/i.test(target));
  if (buckets.length < job.uploadCheckpoints.length) {
    const probe = ["python3", "-c", "import importlib.util as u, sys; sys.exit(not u.find_spec('wandb'))"];
    await runTool(probe, { env }).catch(() =>
      missing.push("python3 cannot import wandb. Run: python3 -m pip install wandb"),
    );
  }
  if (needs.aws || sagemaker || buckets.length > 0) {
    const { checkAws } = await import("./check-aws.ts");
    missing.push(...(await checkAws(buckets, sagemaker, env, cwd)));
  }
  return missing;
}

function sagemakerVariables({ sagemaker }: SpecJob): Record<string, string> {
  const values = {
    SPOTCHECK_ROLE: sagemaker?.role,
    SPOTCHECK_IMAGE: sagemaker?.image,
    SPOTCHECK_REGIONS: sagemaker?.regions.join(","),
  };
  return Object.fromEntries(Object.entries(values).filter((entry): entry is [string, string] => Boolean(entry[1])));
}

const section = (title: string, problems: string[], secrets: string[]) =>
  mask(`${title}:\n${problems.map((problem) => `  - ${problem}`).join("\n")}`, secrets);

function refuse(message: string): never {
  throw new InputError(message);
}
