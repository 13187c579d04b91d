import type { Trace } from "../../history/trace.ts";
import type { Kill } from "../../judge/case.ts";
import type { Circumstance } from "../../model/findings.ts";
import { WARNING_SIGNALS, type WarningSignal } from "../../model/signals.ts";
import type { ObjectVerb } from "../../storage/s3-layer/layer.ts";
import { identityOf, type State } from "../media/state.ts";

export const isSignal = (circumstance: Circumstance): circumstance is WarningSignal =>
  WARNING_SIGNALS.some((signal) => signal === circumstance);

export type Action =
  /** `verb` says how an object was written. */
  | { did: "creating" | "writing" | "deleting"; path: string; verb?: ObjectVerb }
  | { did: "renaming"; path: string; from: string };

/** What had just happened to the files. `report/` puts it into words. */
export type Moment =
  | { is: "the start" }
  | ({ is: "after" } & Action)
  | { is: "while writing"; path: string; bytes: number; whole: number }
  | { is: "synced"; which: "only" | "all but" | "deletions"; paths: string[] }
  | ({ is: "signalled"; hasSaved: boolean; killed?: Moment } & Delivery);

/** How a warning signal came. A run is `killed` at a moment of the save that followed, or else after the grace period. */
export interface Delivery {
  signal: WarningSignal;
  isWithheld: boolean;
  /** Where it came, if not between two steps. */
  during?: "a step" | "an accumulation window" | "a save";
}

/** A state that a kill could have left. */
export interface CrashPoint {
  readonly circumstance: Circumstance;
  readonly moment: Moment;
  readonly state: State;
  /** The same for points that hold the same, so that one restart serves them all. */
  readonly stateId: string;
  readonly kill: Readonly<Kill>;
  /** The run that it was cut from, if not the recorded one. */
  readonly origin?: Trace;
  /** The step that the moment is told by, where that is not the last one reached. */
  readonly signalledAt?: number;
  readonly resumedAfter?: number;
  /** Points of one sort are the same moment of different saves. */
  readonly sort: string;
  /** The same for one moment of saves that make the same calls on the same kinds of file. The first save is like no other. */
  readonly likeness?: string;
  /** The save that it lies in or ends, counted from 0 in the first life. */
  readonly save?: number;
  /** The indexes of the points between saves that lie before and after it. */
  readonly between?: readonly [number, number];
}

export const identified = (point: Omit<CrashPoint, "stateId">): CrashPoint => ({
  ...point,
  stateId: identityOf(point.state),
});
