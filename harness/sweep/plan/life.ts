import type { Point } from "../../history/reader/curve.ts";
import type { Trace } from "../../history/trace.ts";
import type { ObjectVerb } from "../../storage/s3-layer/layer.ts";
import type { State } from "../media/state.ts";
import type { Comeback } from "../run/launch-options.ts";

/** One change to the checkpoint, and the state that it left. */
export interface Change {
  readonly state: State;
  readonly paths: readonly string[];
  /** Set for a change to an object. */
  readonly verb?: ObjectVerb;
  /** Its files appeared all at once, as on a mounted bucket. */
  readonly isWhole?: boolean;
  readonly at: number;
  /** How many bytes had been printed. */
  readonly printed: number;
  /** Made by another thread than a process's first. */
  readonly background: boolean;
  /** Where the program has several ranks, the one that made it. */
  readonly rank?: number;
  /** The whole numbers in the names of its files, and in those that are short texts. One may be the step. */
  readonly numbers: readonly number[];
}

export interface PlacedChange extends Change {
  /** The index in the reference of the last step told of before it, or -1. */
  readonly reached: number;
}

/** One run of the program, as the states that it went through. */
export interface Life {
  readonly start: State;
  readonly changes: readonly PlacedChange[];
  readonly metricFiles: ReadonlySet<string>;
  /** Given for any life but the first. */
  readonly trace?: Trace;
  readonly comeback?: Comeback;
}

/** Sets changes among a run's steps, which are given under their index in the reference. */
export function placed(changes: readonly Change[], steps: Iterable<[number, Point]>, before: number): PlacedChange[] {
  const untold = [...steps].sort(([, a], [, b]) => b.at - a.at);
  let reached = before;
  return changes.map((change) => {
    while ((untold.at(-1)?.[1].at ?? Infinity) <= change.at) reached = Math.max(reached, untold.pop()?.[0] ?? reached);
    return { ...change, reached };
  });
}
