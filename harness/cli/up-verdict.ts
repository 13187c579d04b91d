import { join } from "node:path";
import { makeEvidenceFolder } from "../hosts/evidence-folder.ts";
import { retireEvidence } from "../hosts/old-evidence.ts";
import type { JobOptions } from "../judge/job/job.ts";
import { writeReport } from "../report/report-file.ts";
import { upJunit, upPage, upText } from "../report/up/up-formats.ts";
import { type UpReport, upReport } from "../report/up/up-report.ts";
import { Backend } from "../sagemaker/launcher/backend.ts";
import { recordFoundJobs } from "../sagemaker/launcher/found-jobs.ts";
import type { Session } from "../sagemaker/launcher/session.ts";

export interface VerdictFiles {
  json?: string;
  junit?: string;
}

/** Judges what the session's cloud has run. It prints to standard error, since standard output is the command's. */
export async function reportOnJobs(
  session: Session,
  files: VerdictFiles,
  judging: JobOptions,
  secrets: string[],
): Promise<{ report: UpReport; page?: string }> {
  const { cloud, settings, secrets: cloudSecrets } = Backend.of(session);
  const unfired = cloud?.unfiredRules() ?? [];
  let report = upReport([], [], judging);
  let page: string | undefined;
  if (cloud && (cloud.jobs().length > 0 || unfired.length > 0)) {
    const { folder } = makeEvidenceFolder(settings, "up");
    report = upReport(await recordFoundJobs(cloud, folder, [...secrets, ...cloudSecrets]), unfired, judging);
    page = join(folder, "report.html");
    console.error(`\n${upText(report)}\nReport: ${page}`);
    await writeReport(page, upPage(report));
    await retireEvidence(folder, settings);
  }
  await writeReport(files.json, `${JSON.stringify(report, null, 2)}\n`);
  if (files.junit) await writeReport(files.junit, upJunit(report, page));
  return { report, page };
}
