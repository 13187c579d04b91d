import { resolve } from "node:path";
import { z } from "zod";
import { secretsIn, secretsOfCommand } from "../base/secrets.ts";
import { validate } from "../base/validate.ts";
import { retireEvidence } from "../hosts/old-evidence.ts";
import { readSettings, type Settings, type SettingsInput } from "../model/settings.ts";
import { verifyOptionsSchema, type VerifyOptions as WhatToSweep } from "../model/verify-options.ts";
import { fromHere } from "../report/paths.ts";
import { appendSummary, summarisingErrors } from "../report/summary-file.ts";
import { sweepOverview, writeSweepPage } from "../report/sweep-files.ts";
import type { SweepReport } from "../report/sweep-report.ts";
import { sweepText } from "../report/sweep-text.ts";
import type { JobContext } from "../spec/run-job.ts";
import type { Observer } from "../sweep/outcome.ts";

/** What to sweep, how, and where to tell of it. Most options are also flags of `spotcheck verify`. */
export interface VerifyOptions extends WhatToSweep {
  /** A Markdown file to append the verdict and findings to, for a pull request. By default, the setting of that name. */
  summary?: string;
}

const optionsSchema = verifyOptionsSchema.extend({ summary: z.string().min(1).optional() });

/** What surrounds a sweep. */
export interface VerifyContext {
  /** Laid over the defaults, and under the `SPOTCHECK_*` variables. */
  settings?: SettingsInput;
  /** Aborting ends the sweep, and `verify` then rejects with the signal's reason. */
  signal?: AbortSignal;
}

/**
 * Tries every crash point of a program, as `spotcheck verify` does. It rejects only for bad input or a fault of the
 * machine: a program that does not survive is a report whose `verdict` is `"fail"`.
 * @example const { verdict, findings } = await verify({ command: ["python", "train.py", "{checkpoint_dir}"] });
 */
export async function verify(options: VerifyOptions, { settings, signal }: VerifyContext = {}): Promise<SweepReport> {
  const { report } = await sweepAndReport(options, readSettings(settings), { tell() {}, signal });
  return report;
}

/** Sweeps, and writes the page and the summary. */
export async function sweepAndReport(
  given: VerifyOptions,
  settings: Settings,
  observer: Observer,
): Promise<{ report: SweepReport; page: string }> {
  const { cwd, command, env } = validate(optionsSchema, given, "these verify options");
  const { summary, ...options } = given;
  const path = summary ? resolve(cwd, summary) : settings.summary;
  const secrets = [...secretsIn([process.env, env]), ...secretsOfCommand(command)];
  const { sweep } = await import("../sweep/sweep.ts");
  // The words are loaded while the sweep's first processes start.
  const [outcome, { describeSweep }] = await Promise.all([
    summarisingErrors({ path, command: "verify", secrets }, () => sweep(options, settings, observer)),
    import("../report/describe-sweep.ts"),
  ]);
  const report = describeSweep(outcome);
  const page = await writeSweepPage(report);
  await retireEvidence(report.evidence, settings);
  await appendSummary(path, sweepOverview(report));
  return { report, page };
}

/** The sweep of a spec file's job. The summary is left to the run that it is part of. */
export function jobSweeper(settings: Settings, observer: Observer): JobContext["sweep"] {
  return async (options) => {
    const { report, page } = await sweepAndReport(options, { ...settings, summary: undefined }, observer);
    const { verdict, summary } = report;
    return { verdict, summary, page, text: `${sweepText(report)}\nReport: ${fromHere(page)}` };
  };
}
