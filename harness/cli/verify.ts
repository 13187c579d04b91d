import { split } from "shlex";
import { InputError } from "../base/errors.ts";
import { readSettings } from "../model/settings.ts";
import { type ReportPaths, writeSweepFiles } from "../report/sweep-files.ts";
import { sweepText } from "../report/sweep-text.ts";
import { writeBaseline } from "../sweep/baseline.ts";
import type { VerifyOptions } from "../sweep/options.ts";
import { replay } from "../sweep/replay.ts";
import { verify } from "../sweep/verify.ts";
import { EXIT_CODES, pairsOf, terminalObserver } from "./terminal.ts";

type Flags = ReportPaths &
  Omit<VerifyOptions, "command" | "resume"> & {
    resume?: string;
    artifact?: string[];
    channel?: string[];
    grace?: number;
    writeBaseline?: string;
  };

export async function verifyCommand(command: string[], flags: Flags): Promise<number> {
  const { json, junit, html, resume, artifact, channel = [], grace, writeBaseline: newBaseline, ...rest } = flags;
  const options = {
    ...rest,
    command,
    resume: resume === undefined ? undefined : wordsOf(resume),
    artifacts: artifact,
    channels: pairsOf("--channel", channel),
    graceSeconds: grace,
  };
  const report = await verify(options, readSettings(), terminalObserver());
  const page = await writeSweepFiles(report, { json, junit, html });
  if (newBaseline) await writeBaseline(newBaseline, report);
  console.log(`\n${sweepText(report, process.stdout.isTTY && !process.env.NO_COLOR)}\nReport: ${page}`);
  return EXIT_CODES[report.verdict];
}

export async function replayCommand(folder: string): Promise<number> {
  const { crashPoint, output, problem } = await replay(folder);
  console.log(`Restarted on the state that a kill leaves ${crashPoint}:\n\n${output}\n`);
  console.log(
    problem
      ? `FAIL ${problem.kind}: ${problem.evidence}`
      : "PASS The restart is sound. Sweep again if the way of saving has changed, since this state is the old one.",
  );
  return problem ? EXIT_CODES.fail : EXIT_CODES.pass;
}

function wordsOf(command: string): string[] {
  try {
    return split(command);
  } catch {
    throw new InputError("--resume has a quote that is never closed.");
  }
}
