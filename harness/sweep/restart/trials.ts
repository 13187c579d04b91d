import { patternOf } from "../../base/names.ts";
import type { Trace } from "../../history/trace.ts";
import type { Case } from "../../judge/case.ts";
import { type Judgement, judge } from "../../judge/judge.ts";
import type { CrashPoint } from "../plan/crash-point.ts";
import type { FilesRead } from "../plan/saves.ts";

/** The runs made so far, by the state that they began from. */
export type Trials = ReadonlyMap<string, Trace[]>;

/** What restarts are compared with, and how. */
export type References = Omit<Case, "restarts">;

export function withRuns(trials: Trials, stateId: string, ...runs: Trace[]): Trials {
  return new Map(trials).set(stateId, [...(trials.get(stateId) ?? []), ...runs]);
}

/** The runs of each state that was restarted from more than once. */
export const repeatsIn = (trials: Trials): Trace[][] => [...trials.values()].filter(({ length }) => length > 1);

/** One stage after another asks about the same kills and runs. */
const lastJudged = new WeakMap<References, { runs: object[]; judgement: Judgement }>();

/** The judgement has an inspection for each point that was tried, under its index. */
export function judgeTrials(references: References, points: readonly CrashPoint[], trials: Trials): Judgement {
  const restarts = points.map(({ kill, origin, stateId }) => ({ kill, origin, runs: trials.get(stateId) ?? [] }));
  const runs = restarts.flatMap((restart) => [restart.kill, ...restart.runs]);
  const last = lastJudged.get(references);
  if (last?.runs.length === runs.length && last.runs.every((each, index) => each === runs[index]))
    return last.judgement;
  const judgement = judge({ ...references, restarts });
  lastJudged.set(references, { runs, judgement });
  return judgement;
}

export function filesReadIn(trials: Trials): FilesRead {
  const firstRuns = [...trials.values()].map(([first]) => first?.read);
  if (firstRuns.includes(undefined)) return "all";
  return new Set(firstRuns.flatMap((read = []) => read.map(patternOf)));
}
