import { delimiter, join, resolve } from "node:path";
import { readResumeOptions } from "../api/resumes-like.ts";
import { reportOnStarts, type WatchOptions } from "../api/watch.ts";
import { InputError } from "../base/errors.ts";
import { compiledScript } from "../base/package-files.ts";
import { startsIn } from "../history/watch-records.ts";
import { makeEvidenceFolder } from "../hosts/evidence-folder.ts";
import { retireEvidence } from "../hosts/old-evidence.ts";
import { standInFrontOf } from "../hosts/pass-through.ts";
import { PROBE_FOLDER } from "../hosts/probe.ts";
import { baselineText, readBaseline } from "../model/baseline.ts";
import { readSettings } from "../model/settings.ts";
import { beginningOf, requireReportPaths, writeReport } from "../report/report-file.ts";
import { watchPage, watchText } from "../report/watch/watch-formats.ts";
import { EXIT_CODES } from "./terminal.ts";

interface Flags extends WatchOptions {
  records: string;
  stop?: boolean;
  writeBaseline?: string;
  json?: string;
  html?: string;
}

export function watch(command: string[], flags: Flags): Promise<number> {
  if (!flags.records) throw new InputError("The records folder has an empty name. Is a variable unset?");
  return command.length > 0 ? runJob(command, flags) : report(flags);
}

function runJob(command: string[], { records, stop = false, baseline, ...flags }: Flags): Promise<number> {
  if (flags.json || flags.html || flags.writeBaseline)
    throw new InputError("--json, --html and --write-baseline are for the report. Ask for that with no command.");
  const { allow, ignore } = readResumeOptions({ allow: flags.allow, ignore: flags.ignore, baseline });
  const judge = [process.execPath, compiledScript("cli/for-watch.js")];
  const options = { records: resolve(records), stop, allow, ignore, baseline: baseline && resolve(baseline), judge };
  return standInFrontOf(command, {
    ...process.env,
    SPOTCHECK_WATCH: JSON.stringify(options),
    PYTHONPATH: [PROBE_FOLDER, process.env.PYTHONPATH].filter(Boolean).join(delimiter),
  });
}

async function report({ records, stop, allow, ignore, baseline, ...files }: Flags): Promise<number> {
  if (stop) throw new InputError("--stop needs the job's command, after --. Leave it out for the report.");
  await requireReportPaths(files);
  const earlier = readBaseline(files.writeBaseline && (await beginningOf(files.writeBaseline)) && files.writeBaseline);
  const restarts = startsIn(records).filter((start) => start > 1);
  const made = reportOnStarts(records, restarts, { allow, ignore, baseline });
  console.log(watchText(made));

  const settings = readSettings();
  const evidence = files.html ? undefined : makeEvidenceFolder(settings, "watch").folder;
  const page = files.html ?? join(evidence ?? "", "report.html");
  await writeReport(page, watchPage(made));
  console.log(`Report: ${page}`);
  if (evidence) await retireEvidence(evidence, settings);
  await writeReport(files.json, `${JSON.stringify(made, null, 2)}\n`);
  const entries = made.findings.map(({ baselineEntry }) => baselineEntry);
  await writeReport(files.writeBaseline, baselineText(entries, earlier));
  return EXIT_CODES[made.verdict];
}
