import type { FindingKind } from "../judge/verdict.ts";
import type { Circumstance } from "./crash-points.ts";

export interface Chart {
  metric: string;
  /** Each point is an x and a value. */
  reference: [number, number][];
  resumed: [number, number][];
}

export interface Finding {
  /** The kind and the circumstance. A baseline lists these. */
  id: string;
  kind: FindingKind;
  circumstance: Circumstance;
  crashPoint: string;
  /** How many crash points show it. */
  crashPoints: number;
  evidence: string;
  likelyCause?: string;
  /** A shell command. */
  replay: string;
  /** Listed in the baseline, and so no reason to fail. */
  accepted: boolean;
  /** The end of the restart's output. */
  output: string;
  chart?: Chart;
}

export interface PointReport {
  description: string;
  circumstance: Circumstance;
  result: FindingKind | "sound" | "not confirmed" | "not run";
  evidence?: string;
  files: { path: string; size?: number }[];
}

/** What `verify --json` writes. */
export interface SweepReport {
  version: 1;
  verdict: "pass" | "fail" | "inconclusive";
  /** One sentence on the verdict. */
  summary: string;
  command: string;
  /** The distinct states that were judged. */
  crashPoints: number;
  /** Those that there are, whatever the budget or shard. */
  crashPointsFound: number;
  findings: Finding[];
  recognised: string;
  /** What was left out or not covered. */
  notes: string[];
  points: PointReport[];
  /** A sound restart beside the undisturbed run. */
  chart?: Chart;
  seconds: number;
  /** The folder that holds the replays and the page. */
  evidence: string;
}
