import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { glob } from "tinyglobby";
import type { TestContext } from "vitest";
import { eventsOf } from "../history/events.ts";
import { readHistory } from "../history/history-file.ts";
import { fail } from "../judge/verdict.ts";
import { runPage } from "../report/run-page.ts";
import { describeLastAttempt } from "../sagemaker/launcher/job-failure.ts";

/** Gives a page to each run that a failed test's error names, and to each that was still going when the test timed out. */
export async function explainFailedRuns(
  { task, signal }: Pick<TestContext, "task" | "signal">,
  evidenceDir: string,
): Promise<void> {
  const [error] = task.result?.errors ?? [];
  if (!error) return;
  for (const file of (await glob("*/history.jsonl", { cwd: evidenceDir, absolute: true })).sort()) {
    const page = join(dirname(file), "report.html");
    if (existsSync(page)) continue;
    const history = await readHistory(file);
    const [end] = eventsOf(history, "run-ended");
    const isNamed = historiesOf(error).includes(file);
    // Closing the test's session may have ended it since.
    const outlastedTest = signal.aborted && (!end || end.at >= (task.result?.startTime ?? 0) + task.timeout);
    if (isNamed ? end?.status === "Completed" : !outlastedTest) continue;
    const headline = isNamed ? (error.message.split("\n")[0] ?? "") : "A job had not ended when the test did.";
    await writeFile(page, runPage(fail(headline), history));
    error.message += `${isNamed ? "" : `\n${headline} ${describeLastAttempt(history)}`}\nReport: ${page}`;
  }
}

/** The error of a run that failed or timed out has its `historyPath`, and may be the cause of the test's own. */
function historiesOf(error: unknown): unknown[] {
  const paths = [];
  const chain = new Set([error as { historyPath?: string; cause?: unknown } | undefined]);
  for (const each of chain) {
    if (each?.historyPath) paths.push(resolve(each.historyPath));
    chain.add(each?.cause as typeof each);
  }
  return paths;
}
