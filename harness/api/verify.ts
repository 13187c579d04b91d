import { retireEvidence } from "../hosts/old-evidence.ts";
import { readSettings, type Settings, type SettingsInput } from "../model/settings.ts";
import type { VerifyOptions } from "../model/verify-options.ts";
import { writeSweepFiles } from "../report/sweep-files.ts";
import type { SweepReport } from "../report/sweep-report.ts";
import { sweepText } from "../report/sweep-text.ts";
import type { JobContext } from "../spec/run-job.ts";
import type { Observer } from "../sweep/outcome.ts";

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

/** Sweeps, and writes the page. */
export async function sweepAndReport(
  options: VerifyOptions,
  settings: Settings,
  observer: Observer,
): Promise<{ report: SweepReport; page: string }> {
  const [{ sweep }, { describeSweep }] = await Promise.all([
    import("../sweep/sweep.ts"),
    import("../report/describe-sweep.ts"),
  ]);
  const report = describeSweep(await sweep(options, settings, observer));
  const page = await writeSweepFiles(report);
  await retireEvidence(report.evidence, settings);
  return { report, page };
}

/** The sweep of a spec file's job. */
export function jobSweeper(settings: Settings, observer: Observer): JobContext["sweep"] {
  return async (options) => {
    const { report, page } = await sweepAndReport(options, settings, observer);
    return { verdict: report.verdict, text: `${sweepText(report)}\nReport: ${page}` };
  };
}
