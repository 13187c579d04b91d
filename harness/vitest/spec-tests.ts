import { jobSweeper } from "../api/verify.ts";
import { readSettings } from "../model/settings.ts";
import { test } from "./fixtures.ts";
import { noteSources } from "./watched-sources.ts";

/**
 * Makes a test of each job in these spec files. If anything is missing for any of them, the file fails before one runs.
 * @example await specTests("spotcheck.yml");
 */
export async function specTests(...files: string[]): Promise<void> {
  const [{ loadJobs }, { preflightJobs }, { runJob }] = await Promise.all([
    import("../spec/load.ts"),
    import("../spec/preflight.ts"),
    import("../spec/run-job.ts"),
  ]);
  for (const ready of await preflightJobs(await loadJobs(files))) {
    test(ready.job.name, async ({ evidenceDir, signal, task }) => {
      noteSources(task, ready.job.file, ready.job.folder);
      const sweep = jobSweeper({ ...readSettings(), evidenceDir }, { tell() {}, signal });
      const { verdict, message } = await runJob(ready, { evidenceDir, signal, sweep, print() {} });
      if (verdict !== "pass") throw new Error(message);
    });
  }
}
