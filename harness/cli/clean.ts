import { messageOf } from "../base/errors.ts";
import { removeDeadRuns } from "../hosts/leftovers.ts";
import { Site } from "../sagemaker/launcher/site.ts";

export interface CleanOptions {
  run?: string;
  dryRun?: boolean;
}

export async function clean({ run, dryRun }: CleanOptions): Promise<number> {
  for (const folder of dryRun ? [] : await removeDeadRuns())
    console.log(`Removed ${folder}, with its run's processes and containers`);
  const site = Site.of(undefined);
  if (site.settings.target !== "aws") {
    console.log("This machine is clean. To stop orphaned SageMaker jobs too, set SPOTCHECK_TARGET=aws.");
    return 0;
  }

  const [{ orphanedJobs }, { stopJob }] = await Promise.all([
    import("../sagemaker/aws/job-tags.ts"),
    import("../sagemaker/aws/follow-job.ts"),
  ]);
  let failures = 0;
  for (const region of new Set([site.settings.region, ...site.settings.regions])) {
    // One region's trouble must not leave GPUs running in the next.
    try {
      const { aws, pollMs } = await site.venue(region);
      const patience = { clock: site.clock, pollMs };
      const orphans = await orphanedJobs(aws.clients.sagemaker, run, patience);
      for (const name of dryRun ? [] : orphans) await stopJob(aws.clients, name, patience);
      console.log(
        `${region}: ${orphans.length === 0 ? "no orphaned jobs" : `${dryRun ? "would stop" : "stopped"} ${orphans.join(", ")}`}`,
      );
    } catch (error) {
      console.error(`spotcheck: cannot clean ${region}: ${messageOf(error)}`);
      failures++;
    }
  }
  await site.close();
  return failures > 0 ? 1 : 0;
}
