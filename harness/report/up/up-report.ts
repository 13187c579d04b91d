import { attemptsOf, eventsOf } from "../../history/events.ts";
import { type JobJudgement, type JobOptions, judgeJob } from "../../judge/job/job.ts";
import type { Verdict } from "../../judge/verdict.ts";
import type { FindingKind } from "../../model/findings.ts";
import type { Part } from "../../model/parts.ts";
import type { UnfiredRule } from "../../model/scenario.ts";
import type { FoundJob } from "../../sagemaker/launcher/found-jobs.ts";
import { MARKERS_EXPLAINED, markerNamedIn } from "../../storage/upload-markers.ts";
import { chartOf } from "../chart.ts";
import { describeJobJudgement, findingOf } from "../describe-job.ts";
import type { Chart } from "../sweep-report.ts";
import { formatTimeline } from "../timeline.ts";
import { describeUnfired } from "../words/scenario.ts";
import { counted } from "../words/verdicts.ts";

type Outcome = Verdict["outcome"];
type Check = "pick-up" | "saves" | "repeated steps" | "live state";

export interface JobReport extends Omit<FoundJob, "history"> {
  attempts: number;
  /** `not restarted` leaves nothing to judge. */
  verdict: Outcome | "not restarted";
  kind?: FindingKind;
  /** What the restart lacked, the root cause first. */
  state?: { part: Part; keys: string[] }[];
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

export function upReport(found: FoundJob[], unfired: UnfiredRule[], options: JobOptions): UpReport {
  const jobs = found.map((job) => jobReport(job, options));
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

/** The checks that the job's history allowed. */
function checksOf({ judgements, hasFloor }: JobJudgement): Check[] {
  const inspections = judgements.flatMap(({ inspections }) => inspections);
  const answers = inspections.flatMap((each) => each?.answers ?? []).filter(({ is }) => is !== "unknown");
  const checks: (Check | false)[] = [
    inspections.some((each) => each?.resumed || each?.problem?.kind === "lost-work") && "pick-up",
    hasFloor && "saves",
    answers.some(({ source }) => source === "printed") && "repeated steps",
    answers.some(({ source }) => source === "seam") && "live state",
  ];
  return checks.filter((check) => check !== false);
}

function jobReport({ history, ...job }: FoundJob, options: JobOptions): JobReport {
  const judged = judgeJob(history, options);
  const verdict = attemptsOf(history) > 1 ? describeJobJudgement(judged, history) : undefined;
  const { expectation, inspections: [inspection] = [] } =
    findingOf(judged)?.judgement ?? judged.judgements.at(-1) ?? {};
  const [end] = eventsOf(history, "run-ended");
  const lastLines = eventsOf(history, "output").slice(-100);
  const marker = end?.status === "Failed" && markerNamedIn(lastLines.map(({ line }) => line).join("\n"));
  const ending = end ? (end.reason?.replaceAll("\n", " ") ?? "") : "It was still running, and was stopped.";
  return {
    ...job,
    attempts: attemptsOf(history),
    verdict: verdict?.outcome ?? "not restarted",
    ...(verdict?.outcome === "fail" && { kind: verdict.kind, state: verdict.state }),
    message: verdict?.message ?? ending,
    checks: checksOf(judged),
    warnings: [
      ...eventsOf(history, "warning").map(({ message }) => message),
      ...(marker ? [`Its output names ${marker}. ${MARKERS_EXPLAINED}`] : []),
    ],
    timeline: formatTimeline(history),
    chart: inspection && expectation && chartOf(inspection, expectation),
    history: history.path,
  };
}
