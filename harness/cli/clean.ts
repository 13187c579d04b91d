import { removeDeadRuns } from "../hosts/leftovers.ts";
import { keptUnder } from "../hosts/set-aside.ts";
import { describeKept } from "../report/words/protection.ts";
import { Backend } from "../sagemaker/launcher/backend.ts";
import type { CleanOptions } from "./clean-jobs.ts";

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

  const { cleanJobs } = await import("./clean-jobs.ts");
  return cleanJobs(backend, { run, dryRun }).finally(() => backend.close());
}
