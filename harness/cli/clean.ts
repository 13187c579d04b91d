import { messageOf } from "../base/errors.ts";
import { removeDeadRuns } from "../hosts/leftovers.ts";
import { keptUnder } from "../hosts/set-aside.ts";
import { describeKept } from "../report/words/protection.ts";
import { Backend } from "../sagemaker/launcher/backend.ts";

export interface CleanOptions {
  run?: string;
  dryRun?: boolean;
}

export async function clean({ run, dryRun }: CleanOptions): Promise<number> {
  const { removed = [], kept = [] } = dryRun ? {} : await removeDeadRuns();
  for (const folder of removed) console.log(`Removed ${folder}, with its run's processes and containers`);
  const found = await keptUnder(process.cwd());
  const untouched = new Map([...found, ...kept].map((each) => [each.at, each]));
  for (const each of untouched.values()) console.log(describeKept(each));
  const backend = Backend.of(undefined);
  if (backend.settings.target !== "aws") {
    const state = untouched.size > 0 ? "Nothing else is left on this machine" : "This machine is clean";
    console.log(`${state}. To stop orphaned SageMaker jobs too, set SPOTCHECK_TARGET=aws.`);
    return 0;
  }

  const [{ orphanedJobs }, { stopJob }] = await Promise.all([
    import("../sagemaker/aws/job-tags.ts"),
    import("../sagemaker/aws/follow-job.ts"),
  ]);
  let failures = 0;
  for (const region of new Set([backend.settings.region, ...backend.settings.regions])) {
    // One region's trouble must not leave GPUs running in the next.
    try {
      const { aws, pollMs } = await backend.inRegion(region);
      const polling = { clock: backend.clock, pollMs };
      const orphans = await orphanedJobs(aws.clients.sagemaker, run, polling);
      for (const name of dryRun ? [] : orphans) await stopJob(aws.clients, name, polling);
      const verb = dryRun ? "would stop" : "stopped";
      const outcome = orphans.length === 0 ? "no orphaned jobs" : `${verb} ${orphans.join(", ")}`;
      console.log(`${region}: ${outcome}`);
    } catch (error) {
      console.error(`spotcheck: cannot clean ${region}: ${messageOf(error)}`);
      failures++;
    }
  }
  await backend.close();
  return failures > 0 ? 1 : 0;
}
