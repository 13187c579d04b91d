import { groupBy } from "../../base/group-by.ts";
import { listed } from "../../base/wording.ts";
import type { PairedRank, UnreadResume } from "../../history/watch-records.ts";
import { type Acceptance, decide, type Shown } from "../../judge/decide.ts";
import { isPaired, isWorthStopping, type WatchedJudgement } from "../../judge/watched.ts";
import type { Baseline } from "../../model/baseline.ts";
import { findingId } from "../../model/findings.ts";
import { PARTS, type Part } from "../../model/parts.ts";
import type { SeenFinding } from "../sweep-report.ts";
import { describeBaseline } from "../words/baseline.ts";
import { describeProblem } from "../words/problems.ts";
import { describeLost, headlineOf } from "../words/state.ts";
import { counted } from "../words/verdicts.ts";
import { explain } from "./watch-causes.ts";

export interface WatchFinding extends SeenFinding {
  /** The restarts that show it, counted from 1. */
  restarts: number[];
  /** Whether `--stop` ends a job for it. */
  stops: boolean;
}

export interface ResumeReport {
  restart: number;
  /** When it came to its first update, in ISO 8601. */
  at?: string;
  /** `nothing to resume` is a start from the beginning, where no save is known to have been finished. */
  verdict: "pass" | "fail" | "inconclusive" | "nothing to resume";
  message: string;
  /** How many optimizer steps lay behind the save that it loaded. */
  savedAfter?: number;
  compared: Part[];
  /** The training that was done after that save, and so is done again. The job may have come a little further. */
  stepsLost?: number;
  hoursLost?: number;
  /** From the last that was heard of the job until this restart's first update. */
  hoursDown?: number;
  wasStopped: boolean;
  notes: string[];
}

/** What `spotcheck watch --json` writes. */
export interface WatchReport {
  version: 1;
  verdict: "pass" | "fail" | "inconclusive";
  summary: string;
  findings: WatchFinding[];
  resumes: ResumeReport[];
  stepsLost: number;
  hoursLost: number;
  hoursDown: number;
  notes: string[];
}

const MS_IN_AN_HOUR = 3_600_000;

export function watchReport(all: (WatchedJudgement | UnreadResume)[], baseline: Baseline): WatchReport {
  const seen = all.flatMap((each) =>
    "unread" in each ? [] : each.occurrences.map((occurrence) => ({ ...occurrence, judgement: each })),
  );
  const alike = ({ problem, inspection }: Shown) => String([problem.kind, inspection.lost.map(({ part }) => part)]);
  const groups = [...groupBy(seen, alike).values()];
  const { acceptances, unused } = decide({ findings: groups, judgements: [], baseline });
  const findings = groups.map((group, index) => findingOf(group, acceptances[index] as Acceptance));
  const resumes = all.map((each) => ("unread" in each ? unreadReport(each) : resumeReport(each, findings)));

  const count = (wanted: ResumeReport["verdict"]) => resumes.filter(({ verdict }) => verdict === wanted).length;
  const total = (of: "stepsLost" | "hoursLost" | "hoursDown") =>
    resumes.reduce((sum, each) => sum + (each[of] ?? 0), 0);
  const facts = [
    [count("fail"), "resumed wrongly"],
    [count("inconclusive"), "could not be judged"],
    [count("pass"), "resumed soundly"],
    [count("nothing to resume"), "had no finished save to resume from"],
  ] as const;
  const told = facts.flatMap(([number, what]) => (number > 0 ? `${number} ${what}` : []));
  const isProven = count("pass") > 0 && count("inconclusive") === 0;
  return {
    version: 1,
    verdict: count("fail") > 0 ? "fail" : isProven ? "pass" : "inconclusive",
    summary:
      resumes.length > 0
        ? `${counted(resumes.length, "restart")}: ${told.join(", ")}.`
        : "No restart has come to its first update yet, so there is no resume to judge.",
    findings,
    resumes,
    stepsLost: total("stepsLost"),
    hoursLost: total("hoursLost"),
    hoursDown: total("hoursDown"),
    notes: describeBaseline(acceptances, unused, "write it again with --write-baseline"),
  };
}

function findingOf(group: (Shown & { judgement: WatchedJudgement })[], acceptance: Acceptance): WatchFinding {
  // The newest restart ran the code that is most like today's.
  const newest = group.at(-1) as (typeof group)[number];
  const { problem, circumstance, inspection, judgement } = newest;
  const [root] = inspection.lost;
  const parts = [...new Set(inspection.lost.map(({ part }) => part))];
  const mayBeAllowed = inspection.lost.every(
    ({ part, how }) => /^(random|data)$/.test(part) && how !== "of another rank",
  );
  return {
    id: findingId(problem.kind, circumstance),
    kind: problem.kind,
    circumstance,
    restarts: group.map((each) => each.judgement.resume.start - 1),
    evidence:
      problem.kind === "diverged"
        ? `The restart does not hold what the job held after its save at step ${judgement.from?.steps}`
        : describeProblem(problem),
    state: inspection.lost.map(({ part, keys }) => ({ part, keys })),
    lost: root && {
      headline: headlineOf(root) + (parts.length > 1 ? `, and ${counted(parts.length - 1, "more thing")} lost` : ""),
      details: inspection.lost.map(describeLost).join("\n"),
      offer: mayBeAllowed ? `To accept this and judge the rest, give --allow ${parts.join()}.` : undefined,
    },
    ...explain(newest, judgement),
    accepted: acceptance.isAccepted,
    baselineEntry: acceptance.entry,
    stops: !acceptance.isAccepted && isWorthStopping(newest),
  };
}

const UNREAD: Record<UnreadResume["unread"], string> = {
  "not checked":
    "It left no record of its check: it was killed meanwhile, or rank 0 was not watched or could not write.",
  damaged: "Its record cannot be read.",
  newer: "Its record is of a newer release. Upgrade spotcheck to read it.",
};

const unreadReport = ({ start, unread }: UnreadResume): ResumeReport => ({
  restart: start - 1,
  verdict: "inconclusive",
  message: UNREAD[unread],
  compared: [],
  wasStopped: false,
  notes: [],
});

const LACKS: Record<NonNullable<WatchedJudgement["lacks"]>, string> = {
  "a finished save": "It started over, and no save of the weights with their optimizer is known to have been finished.",
  "a record":
    "What it loaded matches no recorded save. The next restart can be judged if it goes on from a save that is watched.",
  "the weights": "Its weights could not be compared.",
  "the optimizer": "Its weights match, but its optimizer could not be compared.",
  "a rank": "Some ranks left no record. Watch every rank, with one records folder that all share.",
};

const LIMITS: Record<PairedRank["limits"][number], string> = {
  "no later update":
    "The job ended before the update after that save, so its rate, generators, buffers and next batch were not compared.",
  "another rank's save":
    "Ranks that save nothing themselves were held to rank 0's save, so their generators and batches were not compared.",
  "other ranks": "The number of ranks has changed, so the rate, generators, buffers and batches were not compared.",
  "split otherwise": "Some tensors are split over the ranks in a way that cannot be added up, and were not compared.",
};

const CHECKED_BEFORE_A_SAVE =
  "It was checked as it was about to save, before any update, so only its weights and optimizer were compared.";

function resumeReport(judgement: WatchedJudgement, all: WatchFinding[]): ResumeReport {
  const { resume, from, lacks, isExcused } = judgement;
  const { start, at, reached, wasStopped, rankCount } = resume;
  const findings = all.filter(({ restarts }) => restarts.includes(start - 1));
  const fresh = findings.filter(({ accepted }) => !accepted);
  const paired = resume.ranks.filter(isPaired);
  const isCompared = (part: Part) =>
    paired.some(({ wanted, batches }) =>
      part === "data" ? batches.every(({ length }) => length > 0) : wanted.some((value) => value.part === part),
    );
  const compared = PARTS.filter((part) => part !== "other" && isCompared(part));
  const isWhole = findings.length === 0 && !isExcused;
  const matched = isWhole
    ? compared
    : compared.filter((part) => !/^(random|data)$/.test(part) && findings.length === 0);
  const sound = [
    `Resumed from the save at step ${from?.steps ?? 0}`,
    matched.length > 0 && `, and matched on ${listed(matched)}`,
    rankCount > 1 && ` on ${rankCount} ranks`,
    findings.length > 0
      ? ". It lacked only what the baseline accepts."
      : isExcused
        ? ". It lacked only what --allow accepts."
        : ".",
  ];
  const isAcceptedWhole = findings.length > 0 && !from;
  const before = from ?? (lacks === "a finished save" ? { steps: 0, ms: 0 } : undefined);
  const lost = reached && before && !wasStopped ? { reached, before } : undefined;
  const limits = paired
    .flatMap((rank) => rank.limits)
    .map((limit) => (limit === "no later update" && resume.isBeforeSave ? CHECKED_BEFORE_A_SAVE : LIMITS[limit]));
  if (paired.length > 0 && limits.length === 0 && !compared.includes("data"))
    limits.push("No batch was compared, since none was seen to be given to a model, as under torch.compile.");
  return {
    restart: start - 1,
    at: new Date(at).toISOString(),
    verdict:
      fresh.length > 0 ? "fail" : lacks === "a finished save" ? "nothing to resume" : lacks ? "inconclusive" : "pass",
    message:
      fresh.length > 0
        ? `${fresh.map((each) => `${each.kind}: ${each.lost?.headline ?? each.evidence}`).join("; ")}.`
        : isAcceptedWhole
          ? `${findings[0]?.evidence}, which the baseline accepts.`
          : lacks
            ? LACKS[lacks]
            : sound.filter(Boolean).join(""),
    savedAfter: from?.steps,
    compared,
    stepsLost: lost && Math.max(0, lost.reached.steps - lost.before.steps),
    hoursLost: lost && Math.max(0, lost.reached.ms - lost.before.ms) / MS_IN_AN_HOUR,
    hoursDown: reached && !wasStopped ? Math.max(0, at - reached.at) / MS_IN_AN_HOUR : undefined,
    wasStopped,
    notes: [...new Set(limits)],
  };
}
