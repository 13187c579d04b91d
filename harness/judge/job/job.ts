// Puts a job before the judge. `toResumeLike` has a steady run to give it too, and `up --check` has none.
import picomatch from "picomatch";
import { groupBy } from "../../base/group-by.ts";
import { attemptsOf, eventsOf, type History } from "../../history/events.ts";
import { type Dialect, learnDialect } from "../../history/reader/dialect.ts";
import { hasOnlyReportedSteps, type Placed, readingsOf } from "../../history/reader/readings.ts";
import { hasSteps, pointsOf, type Trace } from "../../history/trace.ts";
import type { Baseline } from "../../model/baseline.ts";
import type { Comparison, Kill } from "../case.ts";
import { type Decision, decide, type Occurrence } from "../decide.ts";
import { problemsOf } from "../inspect.ts";
import { type Judgement, judge } from "../judge.ts";
import { attemptsIn, joined, withStepsToCome } from "./attempts.ts";
import { savesOnlyFrom, surelySavedBy } from "./synced-saves.ts";

export interface JobOptions extends Comparison {
  steady?: History;
  /** Globs of the files to compare beside the model. */
  artifacts?: string[];
  baseline: Baseline;
}

/** Why a job's histories are no fair test. */
export type JobDoubt =
  | { lacks: "a steady run" | "a restart" | "an end" }
  | { lacks: "that metric"; name: string; printed: string[] }
  | { lacks: "that artifact"; glob: string };

export interface JobFinding extends Occurrence {
  attempt: number;
  judgement: Judgement;
}

export interface JobJudgement extends Decision<JobDoubt> {
  findings: JobFinding[];
  /** The one beside the steady run, and then one for each restart beside the attempts before it. */
  judgements: Judgement[];
  /** Whether any attempt was given a checkpoint, and whether one was held to a save that had reached S3. */
  wasRestored: boolean;
  hasFloor: boolean;
}

/** A baseline lists a job's losses as it does those of a sweep's plain kills. */
const circumstance = "any kill";

export function judgeJob(history: History, options: JobOptions): JobJudgement {
  const { steady, artifacts = [], baseline, ...comparison } = options;
  const usesReportedSteps = [history, steady ?? history].some(hasOnlyReportedSteps);
  const readings = readingsOf(history, usesReportedSteps);
  const steadyReadings = steady && readingsOf(steady, usesReportedSteps);
  const dialect = dialectOf(steadyReadings ?? readings);
  const attempts = attemptsIn(history, dialect, readings).map((run) => withArtifacts(run, artifacts));
  // On real spot instances the steady run may be interrupted too.
  const reference = steady && withArtifacts(joined(attemptsIn(steady, dialect, steadyReadings ?? [])), artifacts);
  const spoiled = reference && doubtOn(history, reference, options);
  const [first, ...restarts] = attempts as [Trace, ...Trace[]];
  const shared = { dialect, comparison, repeats: reference && [[reference, first]] };
  const killBefore = (index: number, beside: Trace) => killOf(history, attempts.slice(0, index + 1), beside);

  const judgements: Judgement[] = [];
  if (reference && !spoiled) {
    const own = restarts.map((run, index) => ({ kill: killBefore(index, reference), runs: [run] }));
    const origin = joined(attempts.slice(0, -1));
    judgements.push(judge({ ...shared, reference, second: first, origin, restarts: own }));
  }
  // With other seeds or with noise, only the attempts before it can say what a restart should hold.
  if (!spoiled && !judgements[0]?.expectation.isOriginAlike)
    for (const [index, run] of restarts.entries()) {
      const killed = withStepsToCome(joined(attempts.slice(0, index + 1)), run);
      const kill = { ...killBefore(index, killed), mayBeOver: true };
      judgements.push(judge({ ...shared, reference: killed, second: reference, restarts: [{ kill, runs: [run] }] }));
    }

  const occurrences = judgements.flatMap((judgement) =>
    judgement.inspections.flatMap((inspection): JobFinding[] => {
      if (!inspection) return [];
      const attempt = attempts.indexOf(inspection.run) + 1;
      return problemsOf(inspection).map((problem) => ({ problem, inspection, judgement, attempt, circumstance }));
    }),
  );
  const findings = [...groupBy(occurrences, ({ attempt, problem }) => `${attempt} ${problem.kind}`).values()];
  const untried = steady && attempts.at(-1)?.wasKilled ? ({ lacks: "an end" } as const) : undefined;
  return {
    ...decide<JobDoubt>({ findings, judgements, spoiled, untried, baseline }),
    findings: findings.map(([own]) => own as JobFinding),
    judgements,
    wasRestored: restarts.some((_, index) => wasRestored(history, index + 2)),
    hasFloor: restarts.some((_, index) => surelySavedBy(history, index + 1, pointsOf(attempts[index] as Trace))),
  };
}

function dialectOf(readings: Placed[]): Dialect {
  const [longest = []] = [...groupBy(readings, ({ attempt }) => attempt).values()].sort((a, b) => b.length - a.length);
  return learnDialect(longest);
}

/** A glob may give a file's whole path, or that within the model, the output or the checkpoints. */
function matcherOf(globs: string[]) {
  const whole = globs.flatMap((glob) => [glob, `/opt/ml/{,model/,output/data/,checkpoints/}${glob}`]);
  return picomatch([...whole, ...whole.map((glob) => `${glob}/**`)], { dot: true });
}

/** A history has all the files that the job left. Only the model is compared unasked. */
function withArtifacts(run: Trace, globs: string[]): Trace {
  const isAsked = matcherOf(globs);
  const artifacts = [...run.artifacts].flatMap(([path, artifact]) => {
    if (isAsked(path) && !run.wasKilled) return [[path, { ...artifact, isShipped: false }] as const];
    return artifact.isShipped ? [[path, artifact] as const] : [];
  });
  const unread = run.unread.filter(({ path }) => globs.length > 0 || path !== "/opt/ml/output/data");
  return { ...run, artifacts: new Map(artifacts), unread };
}

function doubtOn(history: History, reference: Trace, { metrics, artifacts = [] }: JobOptions): JobDoubt | undefined {
  if (reference.wasKilled || reference.cutOff || reference.code !== 0) return { lacks: "a steady run" };
  const printed = [...new Set(reference.curves.flatMap(({ series }) => [...series.values()].map(({ name }) => name)))];
  const name = metrics?.find((each) => !printed.includes(each));
  if (name) return { lacks: "that metric", name, printed };
  const glob = artifacts.find((each) => ![...reference.artifacts.keys()].some((path) => matcherOf([each])(path)));
  if (glob) return { lacks: "that artifact", glob };
  return attemptsOf(history) < 2 ? { lacks: "a restart" } : undefined;
}

const wasRestored = (history: History, attempt: number) =>
  eventsOf(history, "attempt-started").find((event) => event.attempt === attempt)?.restoredFiles !== 0;

/** What is known of the kill that ended the last of these attempts, in the steps of the run that its restart is set beside. */
function killOf(history: History, attempts: Trace[], reference: Trace): Kill {
  const indexOf = (point?: { position: number }) =>
    pointsOf(reference).findLastIndex(({ position }) => position <= (point?.position ?? -Infinity));
  const reached = Math.max(...attempts.map((run) => indexOf(pointsOf(run).at(-1))));
  const number = attempts.findLastIndex(hasSteps) + 1;
  const points = pointsOf(attempts[number - 1] ?? (attempts[0] as Trace));
  // A counter that began again says too little of how far the attempt came.
  const isCountedAnew = number > 1 && indexOf(points[0]) === 0;
  const hasSaved = wasRestored(history, attempts.length + 1) && !savesOnlyFrom(history, attempts.length + 1);
  const floors = [
    { step: hasSaved && !isCountedAnew ? indexOf(surelySavedBy(history, number, points)) : -1, by: "finished-save" },
    { step: number > 1 ? indexOf(points[0]) : -1, by: "earlier-restart" },
    // What was saved before the first line, or just after it, may rightly lead back to that line.
    { step: hasSaved && reached > 0 && !(isCountedAnew && reference.wasKilled) ? 1 : -1, by: "unused-save" },
  ] as const;
  const floor = floors.filter(({ step }) => step > 0).sort((a, b) => b.step - a.step)[0];
  // A program that saves a step before printing it loses that one line to a kill.
  return { reached, at: 0, floor, furthest: isCountedAnew ? undefined : reached + 2 };
}
