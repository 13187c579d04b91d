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

/** The judgement has an inspection for each point that was tried, under its index. */
export function judgeTrials(references: References, points: readonly CrashPoint[], trials: Trials): Judgement {
  const restarts = points.map(({ kill, origin, stateId }) => ({ kill, origin, runs: trials.get(stateId) ?? [] }));
  return judge({ ...references, restarts });
}

export function filesReadIn(trials: Trials): FilesRead {
  const firstRuns = [...trials.values()].map(([first]) => first?.read);
  if (firstRuns.includes(undefined)) return "all";
  return new Set(firstRuns.flatMap((read = []) => read.map(patternOf)));
}
