import { split } from "shlex";
import { InputError } from "../job/errors.ts";
import { type ReportPaths, writeSweepFiles } from "../report/sweep-files.ts";
import { sweepText } from "../report/sweep-text.ts";
import { readSettings } from "../settings/settings.ts";
import { writeBaseline } from "../sweep/baseline.ts";
import type { VerifyOptions } from "../sweep/options.ts";
import { replay } from "../sweep/replay.ts";
import { type Observer, verify } from "../sweep/verify.ts";

const EXIT_CODES = { pass: 0, fail: 1, inconclusive: 3 };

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
  const channels = channel.map(
    (pair) => /^([^=]+)=(.+)$/.exec(pair)?.slice(1) ?? refuse(`--channel ${pair} must be NAME=PATH.`),
  );
  const options = {
    ...rest,
    command,
    resume: resume === undefined ? undefined : wordsOf(resume),
    artifacts: artifact,
    channels: Object.fromEntries(channels),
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

/** A terminal gets one line that is redrawn, and a log gets a line every ten seconds. */
export function terminalObserver(): Observer {
  const { stderr } = process;
  const clear = stderr.isTTY ? "\r\u001b[K" : "";
  let lastLine = Date.now();
  return {
    say: (message) => void stderr.write(`${clear}${message}\n`),
    progress(done, total) {
      if (stderr.isTTY) return void stderr.write(done < total ? `${clear}  ${done} of ${total} restarts` : clear);
      if (Date.now() - lastLine < 10_000) return;
      lastLine = Date.now();
      stderr.write(`  ${done} of ${total} restarts\n`);
    },
  };
}

function wordsOf(command: string): string[] {
  try {
    return split(command);
  } catch {
    return refuse("--resume has a quote that is never closed.");
  }
}

function refuse(message: string): never {
  throw new InputError(message);
}
