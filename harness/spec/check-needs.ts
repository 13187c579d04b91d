import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { systemClock, within } from "../base/clock.ts";
import { findProgram } from "../hosts/find-program.ts";
import { startProcess } from "../hosts/process.ts";
import type { Needs, Requirement } from "./schema.ts";

export interface JobEnvironment {
  /** Fallbacks add their values to it. */
  env: NodeJS.ProcessEnv;
  cwd: string;
  slurm: boolean;
}

const FALLBACK_LIMIT_MS = 20_000;

/** Everything that is missing, each with its remedy. `used` are the variables that a command expands. */
export async function checkNeeds(needs: Needs, used: string[], environment: JobEnvironment): Promise<string[]> {
  const { env, slurm } = environment;
  const missing: string[] = [];
  for (const [name, requirement] of Object.entries(needs.requires)) {
    if (env[name] || (slurm && requirement.skipOnSlurm)) continue;
    const value = await firstFallback(requirement, environment);
    if (value) env[name] = value;
    else missing.push(describeUnset(name, requirement));
  }
  const unset = used.filter((name) => env[name] === undefined && !Object.hasOwn(needs.requires, name));
  missing.push(
    ...unset.map(
      (name) =>
        `${name} is not set, and the command uses it. Export it, pass --env ${name}=…, or add it to the job's env.`,
    ),
  );
  missing.push(
    ...needs.programs
      .filter((name) => !findProgram(name, env.PATH))
      .map((name) => `${name} is not on PATH. Install it, or activate the environment that has it.`),
  );
  if (needs.virtualEnv && !env.VIRTUAL_ENV && !env.CONDA_PREFIX)
    missing.push("No virtual environment is active. Run: source .venv/bin/activate");
  if (needs.wandb) missing.push(...(await checkWandb(needs.wandb.private, env)));
  return missing;
}

function describeUnset(name: string, { hint = `Export it, or pass --env ${name}=…`, fallback }: Requirement): string {
  const tried = fallback.map((each) => (typeof each === "string" ? each : `\`${each.command}\``));
  return `${name} is not set${tried.length > 0 ? `, and ${tried.join(" and ")} gave no value` : ""}. ${hint}`;
}

async function firstFallback({ fallback }: Requirement, environment: JobEnvironment): Promise<string | undefined> {
  for (const each of fallback) {
    const output =
      typeof each === "string" ? environment.env[each] : await outputOf(each.command, Boolean(each.match), environment);
    const match = typeof each === "object" && each.match ? new RegExp(each.match, "m").exec(output ?? "") : [output];
    const value = match?.[1] ?? match?.[0];
    if (value) return value;
  }
}

/** Nothing if it fails or hangs. A pattern may look at both streams, since tools print versions on either. */
async function outputOf(
  command: string,
  withErrors: boolean,
  { env, cwd }: JobEnvironment,
): Promise<string | undefined> {
  const lines: string[] = [];
  const onLine = (line: string, stream: string) =>
    (stream === "stdout" || withErrors) && lines.length < 1000 && lines.push(line);
  const shell = await startProcess(["/bin/sh", "-c", command], { env, cwd, onLine }).catch(() => undefined);
  if (!shell) return undefined;
  if (!(await within(systemClock, FALLBACK_LIMIT_MS, shell.exited))) await shell.kill();
  return (await shell.exited) === 0 ? lines.join("\n").trim() : undefined;
}

async function checkWandb(isPrivate: boolean, env: NodeJS.ProcessEnv): Promise<string[]> {
  const url = env.WANDB_BASE_URL || (isPrivate ? undefined : "https://api.wandb.ai");
  const host = url && URL.canParse(url) ? new URL(url).host : undefined;
  const netrc = await readFile(env.NETRC ?? join(env.HOME ?? homedir(), ".netrc"), "utf8").catch(() => "");
  const hasLogin = netrc
    .replace(/^\s*#.*$/gm, "")
    .split(/(?:^|\s)(?:machine\s+|default(?=\s))/)
    .some(
      (entry) =>
        host &&
        [host, host.replace(/:\d+$/, "")].includes(entry.split(/\s/)[0]?.toLowerCase() ?? "") &&
        /\spassword\s+\S/.test(entry),
    );
  const missing: string[] = [];
  if (!host) {
    missing.push(
      "WANDB_BASE_URL is not set to a URL. Set it to your Weights & Biases server's, such as https://wandb.example.com.",
    );
  }
  if (!hasLogin && !env.WANDB_API_KEY) {
    const forHost = host ? ` for ${host}` : "";
    missing.push(`There is no Weights & Biases login${forHost}. Run \`wandb login\`, or set WANDB_API_KEY.`);
  }
  return missing;
}
