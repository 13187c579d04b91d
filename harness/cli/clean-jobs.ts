// The part of `spotcheck clean` that stops SageMaker jobs.
import { quote } from "shlex";
import { within } from "../base/clock.ts";
import { messageOf, metadataOf } from "../base/errors.ts";
import { formatSeconds } from "../base/wording.ts";
import { KNOWN_REGIONS, partitionOf } from "../model/regions.ts";
import { stopJob } from "../sagemaker/aws/follow-job.ts";
import { type OwnJob, ownRunningJobs } from "../sagemaker/aws/job-tags.ts";
import { isTransient } from "../sagemaker/aws/transient-errors.ts";
import type { Backend } from "../sagemaker/launcher/backend.ts";

export interface CleanOptions {
  run?: string;
  dryRun?: boolean;
}

/** A region that was not named may be out of this network's reach, and is not waited for any longer. */
const PATIENCE_MS = 45_000;

/**
 * A launch can name regions of its own, and may have run on another machine. So beside the regions of the settings, this
 * looks in all the others that the same credentials can reach. Returns the exit code.
 */
export async function cleanJobs(backend: Backend, options: CleanOptions): Promise<number> {
  const named = [...new Set([backend.settings.region, ...backend.settings.regions])];
  const partitions = named.map((region) => partitionOf(region).name);
  const others = KNOWN_REGIONS.filter(
    (region) => !named.includes(region) && partitions.includes(partitionOf(region).name),
  );
  // One region's trouble must not leave GPUs running in the next.
  const outcomes = await Promise.all(
    [...named, ...others].map((region) => cleanRegion(region, named.includes(region), backend, options)),
  );
  for (const { region, lines = [] } of outcomes) for (const line of lines) console.log(`${region}: ${line}`);
  const searched = outcomes.slice(named.length).filter(({ lines }) => lines?.length === 0).length;
  const unsearched = outcomes.flatMap(({ region, lines, problems }) => (lines || problems.length > 0 ? [] : region));
  if (searched > 0) console.error(`spotcheck: No job of spotcheck's runs in ${searched} other regions.`);
  if (unsearched.length > 0)
    console.error(
      `spotcheck: These regions refused the credentials or did not answer: ${unsearched.join(", ")}. If a run used one of them, name it in SPOTCHECK_REGIONS.`,
    );
  const problems = outcomes.flatMap(({ region, problems }) =>
    problems.map((each) => `cannot clean ${region}: ${each}`),
  );
  for (const problem of problems) console.error(`spotcheck: ${problem}`);
  return problems.length > 0 ? 1 : 0;
}

/** `lines` is missing for a region that could not be searched. */
async function cleanRegion(region: string, isNamed: boolean, backend: Backend, { run, dryRun }: CleanOptions) {
  const { clock } = backend;
  const { aws, pollMs } = await backend.inRegion(region);
  const problems: string[] = [];
  const listing = ownRunningJobs(aws.clients.sagemaker, { clock, pollMs: isNamed ? pollMs : pollMs / 10 }).catch(
    (error) => {
      // A region that the account has not enabled, or that a policy closes, can hold no job of these credentials.
      const isOpen = isTransient(error) && metadataOf(error)?.httpStatusCode !== undefined;
      if (isNamed || isOpen) problems.push(messageOf(error));
    },
  );
  const jobs = isNamed || (await within(clock, PATIENCE_MS, listing)) ? await listing : undefined;
  if (!jobs) return { region, problems };

  const now = clock.now();
  const isOrphan = ({ runId, aliveUntil }: OwnJob) => runId === run || aliveUntil < now;
  const stopped: string[] = [];
  for (const { name } of jobs.filter(isOrphan)) {
    try {
      if (!dryRun) await stopJob(aws.clients, name, { clock, pollMs });
      stopped.push(name);
    } catch (error) {
      problems.push(`${name} is still running: ${messageOf(error)}`);
    }
  }
  const lines = [
    ...jobs.filter((job) => !isOrphan(job)).map((job) => describeLive(job, now)),
    ...(stopped.length > 0 ? [`${dryRun ? "would stop" : "stopped"} ${stopped.join(", ")}`] : []),
    ...(isNamed && jobs.length === 0 ? ["no orphaned jobs"] : []),
  ];
  return { region, lines, problems };
}

function describeLive({ name, runId, aliveUntil }: OwnJob, now: number): string {
  const lease = formatSeconds((aliveUntil - now) / 1000);
  return `left ${name} running, since its lease is live for ${lease} more. If its run is dead, stop it with --run ${quote(runId)}`;
}
