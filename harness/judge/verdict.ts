import type { FindingKind } from "../model/findings.ts";
import type { Part } from "../model/parts.ts";

/** Missing evidence is `inconclusive`, never `pass`. `state` is what a restart lacked, the root cause first. */
export type Verdict =
  | { outcome: "pass"; message: string }
  | { outcome: "fail"; message: string; kind?: FindingKind; state?: { part: Part; keys: string[] }[] }
  | { outcome: "inconclusive"; message: string };

export const pass = (message: string): Verdict => ({ outcome: "pass", message });
export const fail = (message: string, kind?: FindingKind): Verdict => ({ outcome: "fail", message, kind });
export const inconclusive = (message: string): Verdict => ({ outcome: "inconclusive", message });
