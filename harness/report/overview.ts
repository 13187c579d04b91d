import { counted } from "./words/verdicts.ts";

/** From the worst to the best. `error` is a fault of the input or the machine, which kept something from being judged. */
const OUTCOMES = ["fail", "error", "inconclusive", "skipped", "pass"] as const;

export type Outcome = (typeof OUTCOMES)[number];

/** A test, a job or a finding. No secret is left in it. */
export interface Entry {
  name: string;
  outcome: Outcome;
  /** A sentence or two, such as what a pass compared or the reason for a skip. */
  remark?: string;
  /** Lines that are shown as they are. */
  details?: string;
  pages?: string[];
}

/** What a summary and an index page say of one run. */
export interface Overview {
  /** Such as `verify`. */
  command: string;
  outcome: Outcome;
  headline: string;
  /** The command line that was tried. */
  subject?: string;
  entries: Entry[];
  notes?: string[];
  /** Pages that belong to none of the entries. */
  otherPages?: string[];
  /** The page of the whole run. */
  page?: string;
}

export const worstFirst = (entries: Entry[]): Entry[] =>
  entries.toSorted((a, b) => OUTCOMES.indexOf(a.outcome) - OUTCOMES.indexOf(b.outcome));

const ENDINGS: Record<Outcome, string> = {
  fail: "failed",
  error: "could not be run",
  inconclusive: "inconclusive",
  skipped: "skipped",
  pass: "passed",
};

/** The outcome and headline of a run of tests or jobs. One in which nothing ran earns no pass. */
export function tally(entries: Entry[], noun: string): Pick<Overview, "outcome" | "headline"> {
  const count = (wanted: Outcome) => entries.filter(({ outcome }) => outcome === wanted).length;
  const present = OUTCOMES.filter((outcome) => count(outcome) > 0);
  const counts = present.map((outcome) => `${count(outcome)} ${ENDINGS[outcome]}`);
  return {
    outcome: present.find((outcome) => outcome !== "skipped") ?? "skipped",
    headline: entries.length > 0 ? `${counted(entries.length, noun)}: ${counts.join(", ")}.` : `No ${noun} was run.`,
  };
}

/** A long text's two ends: a failure is named at its start, and a traceback ends with its cause. */
export function abridged(text: string, most: number): string {
  if (text.length <= most) return text;
  return `${text.slice(0, most / 2)}\n[${text.length - most} characters are left out]\n${text.slice(-most / 2)}`;
}
