import { join, resolve, sep } from "node:path";
import type { Reporter, TestCase, TestModule, TestRunEndReason, Vitest } from "vitest/node";
import { messageOf } from "../base/errors.ts";
import { printProgress } from "../base/progress.ts";
import { secretsIn, secretsOfDotenv } from "../base/secrets.ts";
import type { Settings } from "../model/settings.ts";
import { indexPage } from "../report/index-page.ts";
import { fromHere } from "../report/paths.ts";
import { writeReport } from "../report/report-file.ts";
import { appendSummary, requireSummaryPath } from "../report/summary-file.ts";
import { notesIn } from "./test-notes.ts";
import { type TestRun, testsOverview } from "./tests-overview.ts";

/** Leaves what CI uploads and shows: the index page, the summary, and errors whose paths hold in a download. */
export class RunReporter implements Reporter {
  /** Those of each project that has the plugin. */
  readonly settings: Settings[] = [];
  #start = { startedAt: Date.now(), plannedFiles: 0 };

  constructor(private readonly vitest: Vitest) {}

  async onInit(): Promise<void> {
    for (const { summary } of this.settings) await requireSummaryPath(summary);
  }

  onTestRunStart(specifications: readonly unknown[]): void {
    this.#start = { startedAt: Date.now(), plannedFiles: specifications.length };
  }

  /** Errors come from every layer, and outside a test runner their whole paths serve better. So they change here. */
  onTestCaseResult(test: TestCase): void {
    const { evidence } = notesIn(test.meta());
    const folders = this.settings.map(({ evidenceDir }) => evidenceDir).concat(evidence ? resolve(evidence) : []);
    for (const error of test.result().errors ?? [])
      for (const folder of folders)
        for (const field of ["message", "stack"] as const)
          error[field] &&= error[field].replaceAll(folder + sep, () => fromHere(folder) + sep);
  }

  async onTestRunEnd(
    modules: readonly TestModule[],
    unhandledErrors: TestRun["unhandledErrors"],
    reason: TestRunEndReason,
  ) {
    const run = { modules, unhandledErrors, reason, ...this.#start };
    const variables = [process.env, ...this.vitest.projects.map(({ config }) => config.env)];
    const secrets = [...secretsIn([variables, this.settings]), ...secretsOfDotenv(".")];
    const summaries = new Set(this.settings.map(({ summary }) => summary));
    for (const evidenceDir of new Set(this.settings.map(({ evidenceDir }) => evidenceDir))) {
      const overview = await testsOverview(run, evidenceDir, secrets);
      const index = join(evidenceDir, "index.html");
      // No test's verdict depends on the index, so a run goes on without it.
      const page = await writeReport(index, indexPage(overview, index)).then(
        () => index,
        (error) => void printProgress(`This run has no index page. ${messageOf(error)}`),
      );
      if (page && overview.outcome === "fail") printProgress(`Every page of this run is linked from ${fromHere(page)}`);
      for (const summary of summaries) await appendSummary(summary, { ...overview, page });
      summaries.clear();
    }
  }
}
