import { attemptsOf, eventsOf } from "../../history/events.ts";
import { judgeAlone } from "../../judge/alone/alone.ts";
import type { Verdict } from "../../judge/verdict.ts";
import type { FindingKind } from "../../model/findings.ts";
import type { UnfiredRule } from "../../model/scenario.ts";
import type { FoundJob } from "../../sagemaker/launcher/found-jobs.ts";
import { MARKERS_EXPLAINED, markerNamedIn } from "../../storage/upload-markers.ts";
import { chartOf } from "../chart.ts";
import type { Chart } from "../sweep-report.ts";
import { formatTimeline } from "../timeline.ts";
import { describeUnfired } from "../words/scenario.ts";
import { counted } from "../words/verdicts.ts";
import { type Check, checksOf, describeRestart } from "./describe-restart.ts";

type Outcome = Verdict["outcome"];

export interface JobReport extends Omit<FoundJob, "history"> {
  attempts: number;
  /** `not restarted` leaves nothing to judge. */
  verdict: Outcome | "not restarted";
  kind?: FindingKind;
  message: string;
  checks: Check[];
  warnings: string[];
  timeline: string;
  chart?: Chart;
  /** The history's file. */
  history: string;
}

/** What `spotcheck up --json` writes. */
export interface UpReport {
  version: 1;
  verdict: Outcome;
  summary: string;
  jobs: JobReport[];
  unfiredRules: (UnfiredRule & { message: string })[];
}

const worstOf = (outcomes: string[]): Outcome =>
  (["fail", "inconclusive"] as const).find((worst) => outcomes.includes(worst)) ?? "pass";

export function upReport(found: FoundJob[], unfired: UnfiredRule[]): UpReport {
  const jobs = found.map(jobReport);
  const count = (wanted: JobReport["verdict"]) => jobs.filter(({ verdict }) => verdict === wanted).length;
  const facts = [
    [count("fail"), "job", "resumed wrongly"],
    [count("inconclusive"), "job", "could not be judged"],
    [count("pass"), "job", "resumed"],
    [unfired.length, "rule", "of the scenario never fired"],
  ] as const;
  const told = facts.flatMap(([number, noun, what]) => (number > 0 ? `${counted(number, noun)} ${what}` : []));
  return {
    version: 1,
    verdict: unfired.length > 0 ? "fail" : worstOf(jobs.map(({ verdict }) => verdict)),
    summary: `${told.join(", and ") || "No job was restarted, so no resume was judged"}.`,
    jobs,
    unfiredRules: unfired.map((rule) => ({ ...rule, message: describeUnfired(rule) })),
  };
}

function jobReport({ history, ...job }: FoundJob): JobReport {
  const restarts = judgeAlone(history);
  const verdicts = restarts.map(describeRestart);
  const outcome = worstOf(verdicts.map((each) => each.outcome));
  const deciding = verdicts.filter((each) => each.outcome === outcome);
  const { repeated } = restarts[verdicts.findIndex((each) => each.outcome === outcome)] ?? {};
  const [end] = eventsOf(history, "run-ended");
  const lastLines = eventsOf(history, "output").slice(-100);
  const marker = end?.status === "Failed" && markerNamedIn(lastLines.map(({ line }) => line).join("\n"));
  const ending = end ? (end.reason?.replaceAll("\n", " ") ?? "") : "It was still running, and was stopped.";
  return {
    ...job,
    attempts: attemptsOf(history),
    verdict: restarts.length > 0 ? outcome : "not restarted",
    kind: deciding.find((each) => each.outcome === "fail")?.kind,
    message: restarts.length > 0 ? deciding.map(({ message }) => message).join(" ") : ending,
    checks: [...new Set(restarts.flatMap(checksOf))],
    warnings: [
      ...eventsOf(history, "warning").map(({ message }) => message),
      ...(marker ? [`Its output names ${marker}. ${MARKERS_EXPLAINED}`] : []),
    ],
    timeline: formatTimeline(history),
    chart: repeated && chartOf(repeated.inspection, repeated.expectation),
    history: history.path,
  };
}
