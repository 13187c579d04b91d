import { readdirSync } from "node:fs";
import { expect } from "spotcheck/vitest";
import { processesMentioning } from "../fixtures/processes.ts";
import { tagAllBut } from "../fixtures/tags.ts";
import { runVitest, test } from "../fixtures/user-project.ts";

const WITH_A_DAEMON = `
  import subprocess, time
  subprocess.Popen(["sleep", "987"], start_new_session=True)
  time.sleep(600)`;

const SUITE = `
  import { test } from "spotcheck/vitest";
  test("a long job", ({ estimator }) =>
    estimator({ entryPoint: "train.py", instanceCount: 2, environment: { MARK: process.env.TMPDIR } }).fit());`;

for (const { cases, tags } of tagAllBut(["auto", "process"], (hosts) => hosts === "auto", "long"))
  test.runIf(process.platform === "linux").for(cases)(
    "after SIGKILL to vitest in mid-job, no process or scratch folder is left (%s hosts)",
    { tags },
    async (hosts, { project, folder, machine }) => {
      // Every process of the inner run carries this folder's name, in TMPDIR, HOME or MARK.
      const temporary = await folder({});
      const root = await project({ "train.py": WITH_A_DAEMON, "long.test.ts": SUITE });
      const vitest = runVitest(root, { TMPDIR: temporary, SPOTCHECK_HOSTS: hosts, SPOTCHECK_PYTHON: machine.python });
      await expect
        .poll(() => processesMentioning(temporary).filter((command) => command.startsWith("sleep 987")))
        .toHaveLength(2);

      vitest.kill("SIGKILL");

      await expect.poll(() => processesMentioning(temporary), { timeout: 10_000 }).toEqual([]);
      expect(readdirSync(temporary)).toEqual([]);
    },
  );
