import { WARNING_SIGNALS } from "./signals.ts";

/** Of several ways in which one fault shows, an earlier one here is the others' reason, or says more. */
export const FINDING_KINDS = [
  "missed-warning",
  "ranks-disagree",
  "restart-failed",
  "hang",
  "lost-work",
  "wrong-steps",
  "diverged",
  "lost-log",
] as const;

export type FindingKind = (typeof FINDING_KINDS)[number];

export const CIRCUMSTANCES = [
  "any kill",
  "a kill during a save",
  "a second kill",
  ...WARNING_SIGNALS,
  "a lagging sync",
  "a full disk",
  "a damaged save",
  "a rank's death",
] as const;

/** What it takes to get to a crash point. */
export type Circumstance = (typeof CIRCUMSTANCES)[number];

export const findingId = (kind: FindingKind, circumstance: Circumstance): string => `${kind} after ${circumstance}`;

/** A line that a finding points at. */
export interface SourceLine {
  /** From the working folder, if it lies in that. */
  file: string;
  line: number;
  /** What the line does. */
  role:
    | "save"
    | "load"
    | "write"
    | "read"
    | "overwrite"
    | "change"
    | "make"
    | "loop"
    | "delete"
    | "search"
    | "handler"
    | "launch"
    | "directive"
    | "error";
  /** Set for a line of a library: its path from the top of its package. */
  inLibrary?: string;
  /** A few lines round it, and the number of the first. */
  excerpt?: { first: number; lines: string[] };
}
