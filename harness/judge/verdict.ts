import type { FindingKind } from "../model/findings.ts";

/** Missing evidence is `inconclusive`, never `pass`. */
export type Verdict =
  | { outcome: "pass"; message: string }
  | { outcome: "fail"; message: string; kind?: FindingKind }
  | { outcome: "inconclusive"; message: string };

export const pass = (message: string): Verdict => ({ outcome: "pass", message });
export const fail = (message: string, kind?: FindingKind): Verdict => ({ outcome: "fail", message, kind });
export const inconclusive = (message: string): Verdict => ({ outcome: "inconclusive", message });
