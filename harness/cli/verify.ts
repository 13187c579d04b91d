import { split } from "shlex";
import { sweepAndReport } from "../api/verify.ts";
import { InputError } from "../base/errors.ts";
import { baselineText, readBaseline } from "../model/baseline.ts";
import { readSettings } from "../model/settings.ts";
import type { VerifyOptions } from "../model/verify-options.ts";
import { annotationsOf } from "../report/annotations.ts";
import { outputOf } from "../report/describe-sweep.ts";
import { previewText } from "../report/preview-text.ts";
import { beginningOf, requireReportPaths, writeReport } from "../report/report-file.ts";
import { type ReportPaths, writeSweepFiles } from "../report/sweep-files.ts";
import { sweepText } from "../report/sweep-text.ts";
import { describeKilled } from "../report/words/places.ts";
import { describeProblem } from "../report/words/problems.ts";
import type { Openings } from "../sweep/outcome.ts";
import { preview } from "../sweep/preview.ts";
import { replay } from "../sweep/replay/replay.ts";
import { verifyFlags } from "./flags.ts";
import { EXIT_CODES, pairsOf, terminalObserver } from "./terminal.ts";

type Flags = ReportPaths & { preview?: boolean; writeBaseline?: string; summary?: string } & Record<string, unknown>;

export async function verifyCommand(command: string[], flags: Flags): Promise<number> {
  const options = optionsFrom(command, flags);
  if (flags.preview) {
    console.log(previewText(await preview(options, terminalObserver())));
    return EXIT_CODES.pass;
  }
  await requireReportPaths(flags);
  const isRewritten = flags.writeBaseline && (await beginningOf(flags.writeBaseline));
  const earlier = readBaseline(isRewritten ? flags.writeBaseline : undefined);
  const { report, page } = await sweepAndReport(
    { ...options, summary: flags.summary },
    readSettings(),
    terminalObserver(),
  );
  // The verdict comes first, so that a file that cannot be written does not lose it.
  console.log(`\n${sweepText(report, process.stdout.isTTY && !process.env.NO_COLOR)}\nReport: ${flags.html ?? page}`);
  for (const annotation of annotationsOf(report, options.cwd ?? ".", process.env)) console.log(annotation);
  await writeSweepFiles(report, flags);
  await writeReport(
    flags.writeBaseline,
    baselineText(
      report.findings.map((each) => each.baselineEntry),
      earlier,
    ),
  );
  return EXIT_CODES[report.verdict];
}

function optionsFrom(command: string[], flags: Flags): VerifyOptions {
  const given = verifyFlags().flatMap(({ name, spelling, option }) => {
    const value = flags[option.attributeName()];
    if (value === undefined) return [];
    if (spelling === "command") return [[name, wordsOf(value as string, option.long)]];
    return [[name, spelling === "pairs" ? pairsOf(option.long as string, value as string[]) : value]];
  });
  return { ...Object.fromEntries(given), command };
}

function wordsOf(command: string, flag: string | undefined): string[] {
  try {
    return split(command);
  } catch {
    throw new InputError(`${flag} has a quote that is never closed.`);
  }
}

export async function replayCommand(folder: string, openings: Openings): Promise<number> {
  const { killed, run, problem } = await replay(folder, openings, terminalObserver());
  const where = typeof killed === "string" ? killed : describeKilled(killed);
  console.log(`Restarted on the state that a kill leaves ${where}:\n\n${outputOf(run)}\n`);
  console.log(
    problem
      ? `FAIL ${problem.kind}: ${describeProblem(problem)}`
      : "PASS The restart is sound. Sweep again if the way of saving has changed, since this state is the old one.",
  );
  return problem ? EXIT_CODES.fail : EXIT_CODES.pass;
}
