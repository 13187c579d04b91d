import { dirname, join } from "node:path";
import { judgeResume, type ResumeOptions } from "../api/resumes-like.ts";
import { InputError } from "../base/errors.ts";
import type { History } from "../history/events.ts";
import { joinHistories } from "../history/join.ts";
import { addPage } from "../hosts/old-evidence.ts";
import { checkAttempts, checkIterations, checkRetention, type Iterations } from "../judge/counts.ts";
import type { Judgement } from "../judge/judge.ts";
import { checkFailsFast } from "../judge/other-hosts.ts";
import type { Verdict } from "../judge/verdict.ts";
import { describeJobJudgement, findingOf } from "../report/describe-job.ts";
import { runPage } from "../report/run-page.ts";
import type { SweepReport } from "../report/sweep-report.ts";
import { sweepText } from "../report/sweep-text.ts";
import { formatTimeline } from "../report/timeline.ts";
import { unfiredRulesOf } from "./unfired-rules.ts";

/** A run, or a history that was read back from its file. */
export type Evidence = History | { history: History };

export interface SpotcheckMatchers {
  /**
   * The run was restarted, picked up from a checkpoint, and then learned what the steady run learned. It may be a list of
   * runs on one `checkpointUri`, of which each went on from the one before.
   * @example expect(shaken).toResumeLike(steady, { metrics: ["loss"], tolerance: { relative: 1e-6 } })
   */
  toResumeLike(steady: Evidence, options?: ResumeOptions): void;
  /** @example expect(result).toHaveIterations({ total: 5, sinceRestore: 3 }) */
  toHaveIterations(expected: Iterations): void;
  /** @example expect(await verify({ command: ["python", "train.py", "{checkpoint_dir}"] })).toSurviveEveryCrash() */
  toSurviveEveryCrash(): void;
  /**
   * After a host fault, every other host exited by itself, and did not wait for the one that was struck.
   * @example expect(error.run).toFailFast({ withinSeconds: 20 })
   */
  toFailFast(limit?: { withinSeconds?: number }): void;
  /** The first start counts, so two failures and a success are three attempts. */
  toHaveAttempts(expected: number): void;
  /** The store holds this many checkpoints, or exactly those of these iterations. */
  toKeepCheckpoints(expected: number | readonly number[]): void;
  /**
   * Every rule of the test's scenario has fired by now.
   * @example expect(session).toHaveFiredEveryRule()
   */
  toHaveFiredEveryRule(): void;
}

export const matchers = {
  toResumeLike(received: unknown, steady: unknown, options?: ResumeOptions) {
    const resumed = historyOf(received);
    const reference = historyOf(steady);
    const judgement = judgeResume(resumed, reference, options);
    const charted = findingOf(judgement)?.judgement ?? judgement.judgements[0];
    return judged(describeJobJudgement(judgement, resumed), resumed, { Steady: reference }, charted);
  },
  toSurviveEveryCrash(report: SweepReport) {
    if (!Array.isArray(report?.findings))
      throw new InputError("This matcher needs what the `verify` fixture returns. Await it first.");
    const message = () => `${sweepText(report)}\nReport: ${join(report.evidence, "report.html")}`;
    if (report.verdict === "inconclusive") throw new Error(message());
    return { pass: report.verdict === "pass", message };
  },
  toHaveFiredEveryRule(session: object | undefined) {
    const unfired = unfiredRulesOf(session ?? {});
    return { pass: unfired.length === 0, message: () => unfired.join("\n") || "Every rule of the scenario fired." };
  },
  toHaveIterations: matcherFor(checkIterations),
  toFailFast: matcherFor((history, limit?: { withinSeconds?: number }) =>
    checkFailsFast(history, limit?.withinSeconds),
  ),
  toHaveAttempts: matcherFor(checkAttempts),
  toKeepCheckpoints: matcherFor(checkRetention),
};

function matcherFor<Expected>(check: (history: History, expected: Expected) => Verdict) {
  return (received: unknown, expected: Expected) => judged(check(historyOf(received), expected), historyOf(received));
}

function judged(verdict: Verdict, subject: History, others: Record<string, History> = {}, judgement?: Judgement) {
  const files = Object.entries({ Evidence: subject, ...others }).map(([title, { path }]) => `${title}: ${path}`);
  const explain = (heading: string) => {
    const page = addPage(dirname(subject.path), runPage(verdict, subject, judgement));
    return [`${heading}: ${verdict.message}`, "", formatTimeline(subject), "", ...files, `Report: ${page}`].join("\n");
  };
  // Thrown, so that `.not` cannot turn missing evidence into a pass.
  if (verdict.outcome === "inconclusive") throw new Error(explain("inconclusive"));
  const heading = verdict.outcome === "pass" ? "expected this check to fail" : (verdict.kind ?? "failed");
  return { pass: verdict.outcome === "pass", message: () => explain(heading) };
}

function historyOf(value: unknown): History {
  if (Array.isArray(value) && value.length > 0) return joinHistories(value.map(historyOf));
  const history = ((value as { history?: unknown } | undefined)?.history ?? value) as History | undefined;
  if (Array.isArray(history?.events)) return history;
  const hint = value instanceof Promise ? "a promise: await it first" : typeof value;
  throw new InputError(`This matcher needs a run or a history, but got ${hint}.`);
}
