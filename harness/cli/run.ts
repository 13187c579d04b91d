import { statSync } from "node:fs";
import { join, resolve } from "node:path";
import { jobSweeper } from "../api/verify.ts";
import { InputError } from "../base/errors.ts";
import { maskError, secretsIn } from "../base/secrets.ts";
import { validate } from "../base/validate.ts";
import { retireEvidence } from "../hosts/old-evidence.ts";
import { newEvidenceFolder, readSettings } from "../model/settings.ts";
import { VERIFY_OPTIONS } from "../model/verify-options.ts";
import { indexPage } from "../report/index-page.ts";
import { describeJob, jobsJunit, jobsOverview, jobsSummary } from "../report/jobs.ts";
import { requireReportPaths, writeReport } from "../report/report-file.ts";
import { appendSummary, summarisingErrors } from "../report/summary-file.ts";
import { loadJobs, type SpecJob } from "../spec/load.ts";
import { preflightJobs, type ReadyJob } from "../spec/preflight.ts";
import { type JobResult, resolveJob, runJob } from "../spec/run-job.ts";
import { shardOf } from "../sweep/options.ts";
import { EXIT_CODES, keepPaceWithReader, pairsOf, terminalObserver } from "./terminal.ts";

interface Flags {
  env?: string[];
  dryRun?: boolean;
  slurm?: boolean;
  shard?: string;
  json?: string;
  junit?: string;
  html?: string;
  summary?: string;
}

export async function runCommand(words: string[], flags: Flags): Promise<number> {
  const settings = readSettings();
  const { json, junit, html, shard, summary = settings.summary } = flags;
  await requireReportPaths({ json, junit, html });
  const env = pairsOf("--env", flags.env ?? []);
  const secrets = secretsIn([process.env, env]);
  const ready = await summarisingErrors({ path: summary, command: "run", secrets }, async () => {
    const jobs = await jobsNamedBy(words).catch((error) => {
      // The message may quote a line of the file.
      throw maskError(error, secrets);
    });
    return preflightJobs(shard === undefined ? jobs : shareOf(jobs, shard), { env, slurm: flags.slurm });
  });

  keepPaceWithReader();
  const announce = (each: ReadyJob) => console.log(describeJob(each.job.name, resolveJob(each)));
  if (flags.dryRun) {
    ready.forEach(announce);
    return EXIT_CODES.pass;
  }
  const evidence = newEvidenceFolder(settings, "run");
  const results: JobResult[] = [];
  for (const each of ready) {
    announce(each);
    const evidenceDir = join(evidence, each.job.evidenceName);
    // Inside the run's folder, a sweep's page lasts as long as the index that links it.
    const sweep = jobSweeper({ ...settings, evidenceDir }, terminalObserver());
    results.push(await runJob(each, { evidenceDir, print: (line) => console.log(line), sweep }));
  }

  const verdict =
    (["fail", "inconclusive"] as const).find((worst) => results.some((result) => result.verdict === worst)) ?? "pass";
  const record = `${JSON.stringify({ version: 1, verdict, shard, jobs: results }, null, 2)}\n`;
  const index = join(evidence, "index.html");
  const overview = jobsOverview(results, index, shard);
  await Promise.all([
    writeReport(join(evidence, "run.json"), record),
    writeReport(index, indexPage(overview, index)),
    writeReport(json, record),
    junit && writeReport(junit, jobsJunit(results)),
    html && writeReport(html, indexPage(overview, resolve(html))),
  ]);
  console.log(`\n${jobsSummary(results, html ?? index)}`);
  await appendSummary(summary, overview);
  // A job's checkpoints are the user's, and are never removed.
  if (results.every(({ checkpoints }) => !checkpoints?.startsWith(evidence))) await retireEvidence(evidence, settings);
  return verdict !== "fail" && results.some(({ isError }) => isError) ? EXIT_CODES.error : EXIT_CODES[verdict];
}

function jobsNamedBy(words: string[]): Promise<SpecJob[]> {
  // The name of a matrix's job ends with its values, which may be paths.
  const isFile = (word: string) =>
    (/\.(ya?ml|json)$|\//i.test(word) && !/ \(\w+=.*\)( \d+)?$/.test(word)) ||
    (word.includes(".") && statSync(word, { throwIfNoEntry: false })?.isFile());
  const files = words.filter(isFile);
  return loadJobs(
    files.length > 0 ? files : ["spotcheck.yml"],
    words.filter((word) => !isFile(word)),
  );
}

/** Jobs are dealt out in turn, so that those of one matrix, which take about as long, are spread over the shards. */
function shareOf(jobs: SpecJob[], shard: string): SpecJob[] {
  const { index, count } = shardOf({ shard: validate(VERIFY_OPTIONS.shard.schema, shard, "--shard") });
  if (index > count) throw new InputError(`There is no shard ${shard}. Give one from 1/${count} to ${count}/${count}.`);
  if (index > jobs.length) console.log(`Shard ${shard} has no job, since there are fewer jobs than shards.`);
  return jobs.filter((_, position) => position % count === index - 1);
}
