import { secretsIn, secretsOfCommand, secretsOfDotenv } from "../base/secrets.ts";
import { argvOf, type CommandLine, parseCommand } from "./command-line.ts";
import type { JobFields } from "./schema.ts";

/** The secrets that a job is given, or can load from its folder. */
export function secretsOfJob(job: JobFields & { line: CommandLine; folder: string }, env: NodeJS.ProcessEnv): string[] {
  const lines = [
    job.line,
    ...[job.verify?.resume, job.verify?.resumeAs].flatMap((each) => (each ? parseCommand(each) : [])),
  ];
  const commands = lines.map((line) => {
    if (line.words) return argvOf(line, env);
    // In `--token $VALUE` it is the flag that makes the variable a secret.
    return [line.script.replace(/\$\{(\w+)\}/g, (whole, name) => env[name] ?? whole)];
  });
  return [...secretsIn(env), ...commands.flatMap(secretsOfCommand), ...secretsOfDotenv(job.folder)];
}
