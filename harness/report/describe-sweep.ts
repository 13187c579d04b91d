import { quote } from "shlex";
import { groupBy } from "../base/group-by.ts";
import { compiledScript } from "../base/package-files.ts";
import { mask, maskDeep } from "../base/secrets.ts";
import type { Trace } from "../history/trace.ts";
import type { Expectation } from "../judge/expectation.ts";
import { isAboutKept } from "../judge/problem.ts";
import { findingId } from "../model/findings.ts";
import { shownWord } from "../model/placeholders.ts";
import type { FoundFault, PointOutcome, SweepOutcome } from "../sweep/outcome.ts";
import { chartOf } from "./chart.ts";
import { fixOf } from "./fixes/fix.ts";
import { gridOf } from "./grid.ts";
import { shortReplay } from "./short-command.ts";
import type { Finding, PointReport, SweepReport } from "./sweep-report.ts";
import { describeBaseline } from "./words/baseline.ts";
import { describeChange } from "./words/changed.ts";
import { describeDiagnosis } from "./words/losses.ts";
import { describeKilled, describePlace } from "./words/places.ts";
import { describeProblem } from "./words/problems.ts";
import { describeResizing } from "./words/resizing.ts";
import { describeSlurm } from "./words/slurm.ts";
import {
  counted,
  describeAllowances,
  describeDoubt,
  describeExpectation,
  describeNote,
  describeProof,
} from "./words/verdicts.ts";

const MOST_FILES_SHOWN = 50;

/** A sweep's outcome in words, with no secret among them. */
export function describeSweep(outcome: SweepOutcome): SweepReport {
  const plain = inWords(outcome);
  const masked = maskDeep(plain, outcome.secrets);
  // A password may be a common word, and these are read by programs.
  const findings = masked.findings.map((finding, index) => ({
    ...finding,
    id: plain.findings[index]?.id ?? finding.id,
    kind: plain.findings[index]?.kind ?? finding.kind,
    baselineEntry: { ...(plain.findings[index] ?? finding).baselineEntry, names: finding.baselineEntry.names },
    source: finding.source.map((each, place) => ({
      ...each,
      role: plain.findings[index]?.source[place]?.role ?? each.role,
    })),
    replay: plain.findings[index]?.replay ?? "",
    shortReplay: plain.findings[index]?.shortReplay ?? "",
  }));
  return { ...masked, findings, verdict: plain.verdict, evidence: plain.evidence };
}

function inWords(outcome: SweepOutcome): SweepReport {
  const { verdict, command, judgement, points, evidence, seconds } = outcome;
  const { expectation, inspections } = judgement;
  const judged = points.filter(({ isJudged }) => isJudged).length;
  const inferred = points.flatMap(({ inferredBy }) => inferredBy ?? []);
  const notes = [
    ...outcome.notes.flatMap((note) => (note.about === "SLURM" ? describeSlurm(note) : describeNote(note))),
    ...describeBaseline(outcome.faults, outcome.unused, "write it again with --write-baseline"),
    ...describeAllowances(judgement),
    ...describeResizing(judgement),
    ...describeChange(judgement),
  ];
  const excused = inspections.filter((each) => each?.isExcused).length;
  if (excused > 0)
    notes.push(
      `${counted(excused, "restart")} lacked only what --allow accepts, so what followed could not be compared.`,
    );
  if (inferred.length > 0) notes.push(describeInferences(judged, inferred));
  if (judged < points.length)
    notes.push(`Covered ${judged} of ${points.length} crash points: finished saves first, then one of each kind.`);
  const sound = inspections.find((each) => each?.resumed && !each.problem && (each.aligned[0]?.size ?? 0) > 1);
  return {
    version: 1,
    command: command.map((word) => shownWord(mask(word, outcome.secrets))).join(" "),
    crashPoints: judged,
    crashPointsTried: judged - inferred.length,
    crashPointsInferred: inferred.length,
    crashPointsFound: points.length,
    recognised: describeExpectation(expectation),
    verdict,
    summary: summaryOf(outcome, judged),
    findings: outcome.faults.map((fault) => findingOf(fault, expectation, flagsOf(outcome.openings))),
    points: points.map(pointReportOf),
    chart: sound && chartOf(sound, expectation),
    notes,
    evidence,
    seconds,
  };
}

function describeInferences(judged: number, inferred: string[]): string {
  const counts = [...groupBy(inferred, (by) => by)].map(([by, { length }]) => `${length} by ${by}`);
  return `Tried ${counted(judged - inferred.length, "crash point")}, and inferred ${counts.join(", ")}. --exhaustive tries them all.`;
}

function summaryOf({ doubt, faults, verdict, judgement: { proof } }: SweepOutcome, judged: number): string {
  if (doubt) return describeDoubt(doubt);
  const accepted = faults.filter(({ isAccepted }) => isAccepted).length;
  const fresh = faults.length - accepted;
  const beside = accepted > 0 ? `, beside ${accepted} that the baseline accepts` : "";
  const counts = `${fresh > 0 ? counted(fresh, "finding") : "No findings"} at ${counted(judged, "crash point")}${beside}.`;
  return verdict === "pass" && proof.restarts > 0 ? `${counts} ${describeProof(proof)}` : counts;
}

const flagsOf = ({ network, unprotected }: SweepOutcome["openings"]): string[] => [
  ...(network === "all" ? ["--network=all"] : []),
  ...(unprotected ? ["--unprotected"] : []),
];

function findingOf(fault: FoundFault, expectation: Expectation, flags: string[]): Finding {
  const { kind, circumstance, inspection, alsoAs, diagnosis } = fault;
  const [first] = [...diagnosis.losses, ...diagnosis.lost];
  const overlap = inspection.overlaps.find(({ run }) => run[0]?.rank === first?.rank) ?? inspection.overlaps[0];
  const grid =
    overlap && fault.problem.kind === "diverged" && !isAboutKept(fault.problem) ? gridOf(overlap) : undefined;
  return {
    id: findingId(kind, circumstance),
    kind,
    circumstance,
    crashPoint: describeKilled(fault.killed),
    crashPoints: fault.states,
    evidence: describeProblem(fault.problem),
    ...describeDiagnosis(fault),
    fix: fixOf(fault),
    source: diagnosis.sources,
    grid: grid?.rows.length
      ? {
          firstUpdate: grid.first,
          rows: grid.rows.map(({ part, isSame }) => ({ part, isSame: isSame.map((each) => each ?? null) })),
        }
      : undefined,
    alsoAs: alsoAs.length > 0 ? alsoAs : undefined,
    replay: [process.execPath, compiledScript("cli/main.js"), "replay", ...flags, fault.replayFolder]
      .map(quote)
      .join(" "),
    shortReplay: shortReplay(fault.replayFolder, flags),
    replayNeeds: fault.replayNeeds.length > 0 ? fault.replayNeeds : undefined,
    accepted: fault.isAccepted,
    baselineEntry: fault.entry,
    output: outputOf(inspection.run),
    chart: chartOf(inspection, expectation),
  };
}

/** The end of a run's output, with the exception that a launcher's closing report pushed out of it. */
export function outputOf({ tail, exception }: Trace): string {
  const isPushedOut = exception && !tail.some((line) => line.trim() === exception);
  return [...(isPushedOut ? [exception, "…"] : []), ...tail].join("\n");
}

function pointReportOf({
  killed,
  circumstance,
  state,
  isJudged,
  inferredBy,
  isUnconfirmed,
  problem,
}: PointOutcome): PointReport {
  const files = [...state].slice(-MOST_FILES_SHOWN).map(([path, entry]) => {
    if (entry.type === "file") return { path, size: entry.size };
    if (entry.type === "deleted") return { path: `${path} (deleted)` };
    return { path: entry.type === "link" ? `${path} -> ${entry.target}` : `${path}/` };
  });
  const judged = isUnconfirmed && problem ? "not confirmed" : (problem?.kind ?? "sound");
  const evidence = problem && describeProblem(problem);
  const after = killed.after && describePlace(killed.after);
  return {
    description: describeKilled(killed),
    after,
    circumstance,
    result: isJudged ? judged : "not run",
    inferredBy,
    evidence,
    files,
  };
}
