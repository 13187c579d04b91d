// What every source of evidence is asked, and how it answers.
import type { EventOf } from "../../history/events.ts";
import type { Series } from "../../history/reader/curve.ts";
import type { Trace } from "../../history/trace.ts";
import type { Kill } from "../case.ts";
import type { Expectation } from "../expectation.ts";
import type { Problem } from "../problem.ts";
import type { Pairing } from "../series/align.ts";
import type { Lost } from "../state/lost.ts";
import type { Overlap } from "../state/overlap.ts";

export type SourceName =
  "steps" | "seam" | "resized" | "changed" | "live" | "printed" | "artifacts" | "saves" | "kept" | "files";

/** One restart, laid beside its reference. */
export interface Resume {
  run: Trace;
  kill: Kill;
  /** The run that it was cut from, if that is not the reference. */
  origin?: Trace;
  expectation: Expectation;
  pairings: Pairing[];
  overlaps: Overlap[];
  /** Its state may be that of a run with no steps left. */
  mayBeOver: boolean;
  /** Why it need not learn what the reference did. `changed` is for a save that the two commands do not reach alike. */
  apart?: "started over" | "another run" | "allowed" | "changed";
}

/** Why something could not be compared, or why its difference is no finding. */
export type Reason =
  | NonNullable<Resume["apart"]>
  | "ignored"
  | "clock"
  | "summary"
  | "unsteady"
  | "size"
  | "bookkeeping"
  | "a mean"
  | "a longer log"
  | "no checkpoint"
  | "another step"
  | "another name"
  | "may be a mean"
  | "may be a clock"
  | "may be noise"
  | "unlike its saves"
  | "unread";

/** A series, a file or one of its keys. With none of these, it is the source as a whole. */
export interface Subject {
  series?: Series;
  /** The series' key among a run's values. */
  key?: string;
  path?: string;
  name?: string;
}

export type Answer = Subject & {
  /** The parts of its state that the restart lacked, the root cause first. */
  lost?: Lost[];
  /** Something differs whose noise is not known. Another restart from the same state would settle it. */
  isUnmeasured?: boolean;
  /** The step at which the restart picked up, where its own count does not say. */
  pickUp?: number;
  /** It is only bookkeeping if one of these sources finds training to be the same. */
  yieldsTo?: SourceName[];
} & (
    | {
        is: "same";
        /** It depends on what was learned, and could have differed. A pass rests on such answers. */
        isLearned: boolean;
        /** It is sure enough to outrank a weaker source. */
        isExact?: boolean;
        /** The steps or updates that agreed. */
        steps?: number[];
        /** Its first line was excused as a mean over fewer steps. */
        isMean?: boolean;
      }
    | { is: "different"; problem: Problem }
    | ({ is: "unknown"; reason: Reason; stopsPass?: boolean } & Partial<
        Pick<EventOf<"file-unread">, "because" | "detail">
      >)
  );

export type Answered = Answer & { source: SourceName };

/** It is told what the sources before it in the ranking have answered. */
export type Source = (resume: Resume, earlier: Answered[]) => Answer[];

/** A source that goes by the probe's updates alone. It can judge a watched job too, which has no second run. */
export type StateSource = (
  resume: Pick<Resume, "overlaps" | "apart"> & { expectation: Pick<Expectation, "comparison" | "scale"> },
  earlier: Answered[],
) => Answer[];

export function unknown(reason: Reason, more?: Partial<Answer & { is: "unknown" }>): Answer {
  return { ...more, is: "unknown", reason };
}

export const STATE_DIFFERS: Answer = { is: "different", problem: { kind: "diverged", subject: "state" } };

export const differences = (...problems: (Problem | false | undefined)[]): Answer[] =>
  problems.flatMap((problem) => (problem ? [{ is: "different", problem }] : []));
