import type { TestProject } from "vitest/node";
import { printProgress } from "../base/progress.ts";
import { removeOldEvidence } from "../hosts/old-evidence.ts";
import { adoptFolder } from "../hosts/reaper.ts";
import { readSettings, type SettingsInput } from "../model/settings.ts";
import { startSharedServices } from "../sagemaker/launcher/shared-services.ts";
import { guardJobs } from "../sagemaker/launcher/started-jobs.ts";

/** Once for each vitest run: the Python environment, the kind of host and the S3 server. */
export default async function setup(project: TestProject): Promise<() => Promise<void>> {
  // vitest leaves its own temporary folders behind when it gets a signal.
  for (const { tmpDir } of [project.vitest.getRootProject(), ...project.vitest.projects])
    if (tmpDir) adoptFolder(tmpDir);
  const { spotcheckSettings } = project.getProvidedContext() as { spotcheckSettings?: SettingsInput };
  const settings = readSettings(spotcheckSettings);
  // Before the tests, so that all the failures of one run keep their evidence.
  await removeOldEvidence(settings);
  const { services, stop } = await startSharedServices(settings, printProgress);
  const provide = project.provide as (key: string, value: unknown) => void;
  provide("spotcheck", services);
  if (settings.target === "aws") provide("spotcheckJobNotes", guardJobs());
  return stop;
}
