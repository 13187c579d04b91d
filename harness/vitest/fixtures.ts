import { randomBytes } from "node:crypto";
import { delimiter, dirname, join } from "node:path";
import { test as base, inject } from "vitest";
import { sweepAndReport, type VerifyOptions } from "../api/verify.ts";
import { SetupError } from "../base/errors.ts";
import { chooseHosts } from "../hosts/machine.ts";
import { markRemovable } from "../hosts/old-evidence.ts";
import { scratchFolder } from "../hosts/reaper.ts";
import { removeFolder } from "../hosts/remove-folder.ts";
import type { Scenario } from "../model/scenario.ts";
import { overrideSettings, type SettingsInput } from "../model/settings.ts";
import { fromHere } from "../report/paths.ts";
import type { SweepReport } from "../report/sweep-report.ts";
import type { Session } from "../sagemaker/launcher/session.ts";
import type { SharedServices } from "../sagemaker/launcher/shared-services.ts";
import { skipIfUnavailable } from "./skipping.ts";
import { note } from "./test-notes.ts";
import { annotateUnfiredRules } from "./unfired-rules.ts";

export interface SpotcheckFixtures {
  /** Settings for the tests in scope: `test.override({ settings: { hosts: "process" } })`. */
  settings: SettingsInput;
  /** What goes wrong in the test's cloud: the same data as in a scenario file. */
  scenario: Scenario;
  /** The interpreter that jobs use, and the kind of host that they get. */
  machine: { python: string; hosts: string };
  /** A local cloud for this test alone. */
  session: Session;
  estimator: Session["estimator"];
  launch: Session["launch"];
  imageFor: Session["imageFor"];
  upload: Session["upload"];
  /** The crash sweep. `python` in its command is the jobs' interpreter. */
  verify(options: VerifyOptions): Promise<SweepReport>;
  /** Where this test's histories and reports go. It is kept if the test fails. */
  evidenceDir: string;
  /** An empty folder that is removed after the test. */
  scratch: string;
}

function servicesWith(overrides: SettingsInput): SharedServices {
  const services = (inject as (key: string) => SharedServices | undefined)("spotcheck");
  if (!services)
    throw new SetupError(
      'spotcheck is not set up. Add `plugins: [spotcheck()]`, from "spotcheck/config", to vitest.config.ts.',
    );
  return { ...services, settings: overrideSettings(services.settings, overrides) };
}

export const test = base.extend<SpotcheckFixtures>({
  settings: {},
  scenario: {},
  async machine({ settings }, use) {
    const { machine, settings: merged } = servicesWith(settings);
    await use({ python: machine.python.executable, hosts: chooseHosts(machine, merged.hosts).name });
  },
  async evidenceDir({ settings, task, signal }, use) {
    const slug = task.name.replace(/[^a-zA-Z0-9]+/g, "-").slice(0, 60);
    const folder = join(servicesWith(settings).settings.evidenceDir, `${slug}-${randomBytes(3).toString("hex")}`);
    note(task, { evidence: fromHere(folder) });
    await use(folder);
    if (task.result?.state !== "fail") return removeFolder(folder);
    await (await import("./failed-runs.ts")).explainFailedRuns({ task, signal }, folder);
    markRemovable(folder);
  },
  async session({ settings, scenario, evidenceDir, task, annotate, skip }, use) {
    const services = servicesWith(settings);
    // A job must not outlive its test, even if this process dies.
    const timeoutSeconds = Math.min(services.settings.timeoutSeconds, task.timeout / 1000 || Infinity);
    const { sessionOn } = await import("../sagemaker/launcher/session.ts");
    const opening = sessionOn(
      { ...services, settings: { ...services.settings, evidenceDir, timeoutSeconds } },
      scenario,
    );
    const session = await skipIfUnavailable(opening, { task, annotate, skip });
    await use(session);
    await annotateUnfiredRules(session, { task, annotate }).finally(session.close);
  },
  verify: ({ settings, evidenceDir, signal, task }, use) =>
    use(async (options) => {
      const { machine, settings: merged } = servicesWith(settings);
      const python = machine.python.executable;
      const env = { PATH: `${dirname(python)}${delimiter}${process.env.PATH}`, ...options.env };
      const { report } = await sweepAndReport(
        { ...options, env },
        // The run's own summary tells of this test.
        { ...merged, evidenceDir, python, summary: undefined },
        { tell() {}, signal },
      );
      note(task, { verdicts: [report.summary] });
      return report;
    }),
  estimator: ({ session, task, annotate, skip }, use) =>
    use((options) => {
      const { fit } = session.estimator(options);
      return { fit: (...args) => skipIfUnavailable(fit(...args), { task, annotate, skip }) };
    }),
  launch: ({ session, task, annotate, skip }, use) =>
    use((job, options) => skipIfUnavailable(session.launch(job, options), { task, annotate, skip })),
  imageFor: ({ session }, use) => use(session.imageFor),
  upload: ({ session }, use) => use(session.upload),
  async scratch({}, use) {
    const folder = scratchFolder("test");
    await use(folder);
    await removeFolder(folder);
  },
});
