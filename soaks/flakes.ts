import { readFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { VITEST } from "../fixtures/checkout.ts";
import { TAGS } from "../fixtures/tags.ts";
import { scratchFolder } from "../harness/hosts/reaper.ts";
import { conclude } from "./results.ts";

interface FileReport {
  name: string;
  message: string;
  assertionResults: { status: string; fullName: string; failureMessages: string[] }[];
}

const ONLY_QUICK = `--tags-filter=!(${TAGS.map(({ name }) => name).join(" || ")})`;

/** Runs the suites once for each seed, with files and tests shuffled. Further arguments are vitest's, and replace the choice of `npm test`. */
export default async function flakes([first = "1", last = "20", ...more]: string[]): Promise<void> {
  // Tests start processes of their own, so twice as many workers as cores leave several waiting for each core.
  const load = `--maxWorkers=${2 * availableParallelism()}`;
  for (let seed = Number(first); seed <= Number(last); seed++) {
    const report = join(scratchFolder("round"), "report.json");
    const order = ["--sequence.shuffle.files", "--sequence.shuffle.tests", `--sequence.seed=${seed}`];
    const args = [
      VITEST,
      "run",
      load,
      "--retry=0",
      ...order,
      "--reporter=dot",
      "--reporter=json",
      `--outputFile.json=${report}`,
      ...(more.length > 0 ? more : [ONLY_QUICK]),
    ];
    const { failed, durationMs, all } = await execa(process.execPath, args, { reject: false, all: true });
    const files: FileReport[] = JSON.parse(await readFile(report, "utf8")).testResults;
    const tests = files.flatMap(({ assertionResults }) => assertionResults);
    const failures = tests.filter(({ status }) => status === "failed");
    const passed = tests.filter(({ status }) => status === "passed").length;
    conclude(
      `seed ${seed}: ${passed} of ${passed + failures.length} passed in ${Math.round(durationMs / 1000)} s`,
      ...failures.map(({ fullName, failureMessages }) => `${fullName}\n${failureMessages.join("\n").slice(0, 3000)}`),
      failed && failures.length === 0 && all.slice(-3000),
    );
  }
}
