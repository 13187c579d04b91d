import { setFlagsFromString } from "node:v8";
import { split } from "shlex";
import { sweepAndReport } from "../api/verify.ts";
import { InputError } from "../base/errors.ts";
import { asText } from "../base/wording.ts";
import { baselineText, readBaseline } from "../model/baseline.ts";
import { readSettings } from "../model/settings.ts";
import type { VerifyOptions } from "../model/verify-options.ts";
import { annotationsOf } from "../report/annotations.ts";
import { beginningOf, requireReportPaths, writeReport } from "../report/report-file.ts";
import { type ReportPaths, writeSweepFiles } from "../report/sweep-files.ts";
import { sweepText } from "../report/sweep-text.ts";
import { describeKilled } from "../report/words/places.ts";
import { describeProblem } from "../report/words/problems.ts";
import { counted } from "../report/words/verdicts.ts";
import type { Openings } from "../sweep/outcome.ts";
import { verifyFlags } from "./flags.ts";
import { EXIT_CODES, pairsOf, terminalObserver } from "./terminal.ts";

type Flags = ReportPaths &
  Partial<Record<"writeBaseline" | "summary" | "record" | "recording", string>> & { preview?: boolean } & Record<
    string,
    unknown
  >;

export async function verifyCommand(command: string[], flags: Flags): Promise<number> {
  // On a large machine the heap would grow to four times what is in use, and the runs need that memory more.
  setFlagsFromString("--heap-growing-percent=50");
  const options = optionsFrom(command, flags);
  if (flags.record !== undefined || flags.recording !== undefined) return handOver(options, flags);
  if (flags.preview) {
    const [{ preview }, { previewText }] = await Promise.all([
      import("../sweep/preview.ts"),
      import("../report/preview-text.ts"),
    ]);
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

/** The stages of a split sweep before its merge. They judge nothing, so that a pipeline goes on to the one that does. */
async function handOver(options: VerifyOptions, flags: Flags): Promise<number> {
  const { record, recording = "", shard, merge } = flags;
  if (record === undefined ? !shard || merge : shard || merge || recording)
    throw new InputError(
      "A split sweep has three stages: --record PLACE once, --shard I/N --recording PLACE on each machine, and --merge PLACE once.",
    );
  if (flags.json || flags.junit || flags.html || flags.summary || flags.writeBaseline || flags.preview)
    throw new InputError("Only --merge gives a verdict, so give the flags for reports to that stage.");
  const { recordForShards, runShard } = await import("../sweep/shards/shards.ts");
  const handedOver =
    record === undefined
      ? runShard(options, recording, terminalObserver())
      : recordForShards(options, record, readSettings(), terminalObserver());
  const { restarts, needs } = await handedOver;
  const next = record === undefined ? "--merge gives the verdict" : "Run each shard with --shard I/N --recording";
  console.log(
    asText(
      `${record === undefined ? `Shard ${shard}` : "The recording"} is in ${record ?? recording}, with ${counted(restarts, "restart")}. ${next}.`,
    ),
  );
  if (needs.length > 0)
    console.log(`Secrets in the checkpoints were not stored. The later stages need them in ${needs.join(", ")}.`);
  return EXIT_CODES.pass;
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
  const [{ replay }, { outputOf }] = await Promise.all([
    import("../sweep/replay/replay.ts"),
    import("../report/describe-sweep.ts"),
  ]);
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
