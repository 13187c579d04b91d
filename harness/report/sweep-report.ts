import type { Circumstance, FindingKind, SourceLine } from "../model/findings.ts";
import type { Part } from "../model/parts.ts";

export interface Chart {
  metric: string;
  /** Each point is an x and a value. */
  reference: [number, number][];
  resumed: [number, number][];
}

export interface Finding {
  /** The kind and the circumstance. */
  id: string;
  kind: FindingKind;
  circumstance: Circumstance;
  /** Where the kill landed, for the crash point that confirmed it. */
  crashPoint: string;
  /** How many crash points show it. */
  crashPoints: number;
  /** What the restart did wrong. */
  evidence: string;
  /** What was not restored, the root cause first. `keys` are the program's own names. It is empty if that cannot be seen. */
  state: { part: Part; keys: string[] }[];
  /** The same in words, a line for each loss, and what it led to. */
  lost?: { headline: string; details: string; effect?: string; offer?: string };
  /** Whether each part matched, at the restart's first updates. `null` is where it was not followed. */
  grid?: { firstUpdate: number; rows: { part: Part; isSame: (boolean | null)[] }[] };
  /** The other kinds of problem that the same fault brings about at other crash points. */
  alsoAs?: FindingKind[];
  /** Given only where the evidence shows it. It has a line for each loss. */
  likelyCause?: string;
  /** The lines that it comes from, the user's own first. */
  source: SourceLine[];
  /** What to change, step by step. */
  fix?: string;
  /** A shell command, which works from any folder. */
  replay: string;
  /** The same for people, from the folder that the sweep was started in. */
  shortReplay: string;
  /** The variables in which the replay needs secrets, since those are not stored. */
  replayNeeds?: string[];
  /** Listed in the baseline, and so no reason to fail. */
  accepted: boolean;
  /** What a baseline lists to accept it, and no other loss. */
  baselineEntry: { id: string; parts: Part[]; names: string[] };
  /** The end of the restart's output. */
  output: string;
  chart?: Chart;
}

/** What a watched job's finding has too. It was seen once, and has no crash point and no replay. */
export type SeenFinding = Omit<Finding, "crashPoint" | "crashPoints" | "replay" | "shortReplay" | "output">;

export interface PointReport {
  description: string;
  /** The last step before the kill, such as "step 8". */
  after?: string;
  circumstance: Circumstance;
  result: FindingKind | "sound" | "not confirmed" | "not run";
  /** Set if the result is another crash point's. */
  inferredBy?: "what it reads" | "a like save" | "a failing stretch" | "an unread stretch";
  evidence?: string;
  files: { path: string; size?: number }[];
}

/** What `verify --json` writes. */
export interface SweepReport {
  version: 1;
  verdict: "pass" | "fail" | "inconclusive";
  /** The verdict in words. A pass says what was compared, and an inconclusive sweep what to add. */
  summary: string;
  command: string;
  /** The distinct states that were judged. */
  crashPoints: number;
  /** Of those, the ones that were restarted from, and the ones that take another's result. */
  crashPointsTried: number;
  crashPointsInferred: number;
  /** Those that there are, whatever the budget or shard. */
  crashPointsFound: number;
  findings: Finding[];
  /** The steps that were read, and the values that were compared. */
  recognised: string;
  /** What was left out or not covered. */
  notes: string[];
  points: PointReport[];
  /** A sound restart beside the undisturbed run. */
  chart?: Chart;
  seconds: number;
  /** The folder that holds the page, the replays and each run's history. */
  evidence: string;
}
