import { statSync } from "node:fs";
import { join } from "node:path";
import { jobSweeper } from "../api/verify.ts";
import { maskError, secretsIn } from "../base/secrets.ts";
import { retireEvidence } from "../hosts/old-evidence.ts";
import { newEvidenceFolder, readSettings } from "../model/settings.ts";
import { describeJob, jobsJunit, jobsSummary } from "../report/jobs.ts";
import { requireReportPaths, writeReport } from "../report/report-file.ts";
import { loadJobs } from "../spec/load.ts";
import { preflightJobs } from "../spec/preflight.ts";
import { type JobResult, resolveJob, runJob } from "../spec/run-job.ts";
import { EXIT_CODES, keepPaceWithReader, pairsOf, terminalObserver } from "./terminal.ts";

interface Flags {
  env?: string[];
  dryRun?: boolean;
  slurm?: boolean;
  json?: string;
  junit?: string;
}

export async function runCommand(words: string[], { env = [], dryRun, slurm, json, junit }: Flags): Promise<number> {
  await requireReportPaths({ json, junit });
  const isFile = (word: string) =>
    /\.(ya?ml|json)$|\//i.test(word) || (word.includes(".") && statSync(word, { throwIfNoEntry: false })?.isFile());
  const files = words.filter(isFile);
  const given = pairsOf("--env", env);
  const jobs = await loadJobs(
    files.length > 0 ? files : ["spotcheck.yml"],
    words.filter((word) => !isFile(word)),
  ).catch((error) => {
    // The message may quote a line of the file.
    throw maskError(error, secretsIn([process.env, given]));
  });
  const ready = await preflightJobs(jobs, { env: given, slurm });

  keepPaceWithReader();
  const settings = readSettings();
  const evidence = newEvidenceFolder(settings, "run");
  const results: JobResult[] = [];
  for (const each of ready) {
    console.log(describeJob(each.job.name, resolveJob(each)));
    if (dryRun) continue;
    const evidenceDir = join(evidence, each.job.name);
    results.push(
      await runJob(each, {
        evidenceDir,
        print: (line) => console.log(line),
        sweep: jobSweeper(settings, terminalObserver()),
      }),
    );
  }
  if (dryRun) return EXIT_CODES.pass;

  const verdict =
    (["fail", "inconclusive"] as const).find((worst) => results.some((result) => result.verdict === worst)) ?? "pass";
  const record = `${JSON.stringify({ version: 1, verdict, jobs: results }, null, 2)}\n`;
  await Promise.all([
    writeReport(join(evidence, "run.json"), record),
    writeReport(json, record),
    writeReport(junit, jobsJunit(results)),
  ]);
  console.log(`\n${jobsSummary(results)}`);
  // A job's checkpoints are the user's, and are never removed.
  if (results.every(({ checkpoints }) => !checkpoints?.startsWith(evidence))) await retireEvidence(evidence, settings);
  return verdict !== "fail" && results.some(({ isError }) => isError) ? EXIT_CODES.error : EXIT_CODES[verdict];
}
