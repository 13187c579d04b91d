import { maskDeep, secretsIn } from "../base/secrets.ts";
import { readResume } from "../history/watch-records.ts";
import { judgeWatched } from "../judge/watched.ts";
import { type WatchReport, watchReport } from "../report/watch/watch-report.ts";
import { type ResumeOptions, readResumeOptions } from "./resumes-like.ts";

export type WatchOptions = Pick<ResumeOptions, "allow" | "ignore" | "baseline">;

/** Judges these starts of a watched job, which count from 1. */
export function reportOnStarts(records: string, starts: number[], options: WatchOptions): WatchReport {
  const { baseline, ...comparison } = readResumeOptions(options);
  const resumes = starts.map((start) => readResume(records, start));
  const report = watchReport(
    resumes.map((each) => ("unread" in each ? each : judgeWatched(each, comparison))),
    baseline,
  );
  // Only the lines of the user's source can have a secret in them.
  const secrets = secretsIn(process.env);
  for (const line of report.findings.flatMap(({ source }) => source)) line.excerpt = maskDeep(line.excerpt, secrets);
  return report;
}
