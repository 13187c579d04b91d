import { jobSweeper } from "../api/verify.ts";
import { readSettings } from "../model/settings.ts";
import { test } from "./fixtures.ts";
import { note } from "./test-notes.ts";

/**
 * Makes a test of each job in these spec files, and of each combination of a matrix.
 * If anything is missing for any of them, the file fails before one runs.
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
      const sweep = jobSweeper({ ...readSettings(), evidenceDir }, { tell() {}, signal });
      const { verdict, message, summary } = await runJob(ready, { evidenceDir, signal, sweep, print() {} });
      if (summary) note(task, { verdicts: [summary] });
      if (verdict !== "pass") throw new Error(message);
    });
  }
}
