import { once } from "node:events";
import { quote } from "shlex";
import { readResumeOptions } from "../api/resumes-like.ts";
import { loadDataFile } from "../base/data-file.ts";
import { printProgress } from "../base/progress.ts";
import { maskError, secretsIn, secretsOfCommand } from "../base/secrets.ts";
import { runAttached } from "../hosts/process.ts";
import { scenarioSchema } from "../model/scenario.ts";
import { overrideSettings, readSettings } from "../model/settings.ts";
import { requireReportPaths, writeReport } from "../report/report-file.ts";
import { appendSummary, summarisingErrors } from "../report/summary-file.ts";
import { upOverview } from "../report/up/up-formats.ts";
import { Backend } from "../sagemaker/launcher/backend.ts";
import { readFilesOfFoundJobs } from "../sagemaker/launcher/found-jobs.ts";
import { openSessionWith, type Session } from "../sagemaker/launcher/session.ts";
import { launcherEnvironment } from "./launcher-environment.ts";
import { EXIT_CODES } from "./terminal.ts";
import { reportOnJobs, type VerdictFiles } from "./up-verdict.ts";

export interface UpOptions extends VerdictFiles {
  scenario?: string;
  calls?: string;
  summary?: string;
  check?: boolean;
  ignore?: string[];
  allow?: ("random" | "data")[];
  tolerance?: string;
  baseline?: string;
}

export function up(command: string[], options: UpOptions): Promise<number> {
  const secrets = [...secretsIn(process.env), ...secretsOfCommand(command)];
  const { summary = readSettings().summary } = options;
  const serving = () => serve(command, { ...options, summary }, secrets);
  return summarisingErrors({ path: summary, command: "up", secrets }, serving).catch((error) => {
    throw maskError(error, secrets);
  });
}

async function serve(command: string[], options: UpOptions, secrets: string[]): Promise<number> {
  await requireReportPaths(options);
  const { ignore, allow, tolerance = "0", baseline } = options;
  const judging = readResumeOptions({ ignore, allow, baseline, tolerance: { relative: Number(tolerance) } });
  const scenario = options.scenario === undefined ? {} : loadDataFile(options.scenario, scenarioSchema);
  const session = await openSessionWith(overrideSettings(readSettings(), { target: "local" }), scenario);
  try {
    const backend = Backend.of(session);
    readFilesOfFoundJobs(backend);
    const launch = () => (command.length > 0 ? runAgainst(session, command) : stayUp(session));
    const code = await (backend.cloud?.machineFaults.during(launch) ?? launch());
    const { report, page } = await reportOnJobs(session, options, judging, secrets);
    await appendSummary(options.summary, upOverview(report, code, page));
    const { verdict } = report;
    if (!options.check) return code;
    // A launcher often fails because its job did, and the verdict then says why.
    return verdict === "fail" ? EXIT_CODES.fail : code || EXIT_CODES[verdict];
  } finally {
    await session.close();
    await writeReport(options.calls, `${JSON.stringify(session.calls(), null, 2)}\n`);
  }
}

async function runAgainst(session: Session, command: string[]): Promise<number> {
  const { variables, stale } = await launcherEnvironment(session);
  const unset = Object.fromEntries(stale.map((name) => [name, undefined]));
  return runAttached(command, { ...process.env, ...unset, ...variables });
}

async function stayUp(session: Session): Promise<number> {
  const { variables, stale } = await launcherEnvironment(session);
  const stopped = Promise.race(["SIGINT", "SIGTERM"].map((signal) => once(process, signal)));
  // Not masked: these keys are made up for this local cloud, and are printed to be pasted.
  console.log(
    [
      ...stale.map((name) => `unset ${name}`),
      ...Object.entries(variables).map(([name, value]) => `export ${name}=${quote(value)}`),
    ].join("\n"),
  );
  printProgress("The local cloud is up. Paste the lines above into another shell, and press Ctrl-C here to stop it.");
  await stopped;
  return 0;
}
