import type { Trace } from "../../history/trace.ts";
import type { Kill } from "../../judge/case.ts";
import type { Circumstance } from "../../model/findings.ts";
import { WARNING_SIGNALS, type WarningSignal } from "../../model/signals.ts";
import type { ObjectVerb } from "../../storage/s3-layer/layer.ts";
import { digestOf, identityOf, type State } from "../media/state.ts";
import type { Comeback } from "../run/launch-options.ts";
import type { Notice } from "../schedulers/scheduler.ts";
import type { Strike } from "../strikes/strike.ts";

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
  /** The disk was full from the call that would have made or written this path. `afterwards` is what the program went on to do. */
  | { is: "disk full"; did: "creating" | "writing"; path: string; afterwards: Action[] }
  | { is: "damaged"; how: "cut short" | "emptied" | "missing"; path: string }
  /** `at` is the call of a save that it was about to make. A `sequel` is what the other ranks or the launcher then did. */
  | { is: "rank killed"; rank: number; at?: string; sequel?: "went on waiting" | "started anew" }
  | ({ is: "signalled"; hasSaved: boolean; killed?: Moment } & Delivery);

/** How a warning signal came. A run is `killed` at a moment of the save that followed, or else after the grace period. */
export interface Delivery {
  signal: WarningSignal;
  /** What a scheduler sent it for. */
  by?: Notice["by"];
  isWithheld: boolean;
  /** Where it came, if not between two steps. */
  during?: "a step" | "an accumulation window" | "a save";
}

/** What a restart begins from. */
export interface Start {
  readonly state: State;
  readonly comeback?: Comeback;
  /** Set where the fault shows in the run that it strikes, and not in a restart after it. That run is then the one judged. */
  readonly strike?: Strike;
}

/** A state that a kill could have left. */
export interface CrashPoint extends Start {
  readonly circumstance: Circumstance;
  readonly moment: Moment;
  /** The same for points that start the same, so that one restart serves them all. */
  readonly stateId: string;
  /** The run that has shown its `strike` already. */
  readonly firstRun?: Trace;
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

export function identified(point: Omit<CrashPoint, "stateId">): CrashPoint {
  const { state, comeback, strike } = point;
  const manner = comeback || strike ? ` ${digestOf(JSON.stringify([comeback, strike]))}` : "";
  return { ...point, stateId: identityOf(state) + manner };
}
