import type { EventOf } from "../history/events.ts";
import type { Axis } from "../history/reader/axis.ts";
import type { Series } from "../history/reader/curve.ts";
import type { Case, FloorReason } from "./case.ts";

/** A step, as the program counts them. */
export interface Place {
  axis: Axis;
  position: number;
}

/** The reference's step with this index, if it has one. */
export function placeOf(index: number, { dialect, reference }: Pick<Case, "dialect" | "reference">): Place | undefined {
  const step = reference.curves[0]?.points[index];
  return step && { axis: dialect[0]?.axis ?? "step", position: step.position };
}

type Diverged<Subject> = { kind: "diverged"; subject: Subject };

export interface MetricDiffers extends Diverged<"metric"> {
  key: string;
  series: Series;
  /** None for a value that is printed once training has ended. */
  at?: Place;
  wanted: number[];
  /** Empty if the restart lacks it. */
  got: number[];
  /** The difference that noise and the tolerance allowed. */
  allowed: number;
  /** The restart's values are those that the undisturbed run began with. */
  repeatsBeginning: boolean;
  /** It is back near where a learned value began, as with weights that were never loaded. */
  isAsUntrained?: boolean;
}

export interface ArtifactDiffers extends Diverged<"artifact"> {
  path: string;
  how: "differs" | "missing" | "stale";
  /** Set where it was compared key by key. */
  keys?: string[];
}

export interface WeightsDiffer extends Diverged<"weights"> {
  keys: string[];
  /** How many of the reference's updates lie before the first difference. */
  after: number;
  /** The largest difference, as a share of their size. */
  share: number;
}

export interface SaveDiffers extends Diverged<"save"> {
  path: string;
  /** None for a file that was compared as bytes. */
  keys: string[];
  share: number;
  /** Those of the keys that the restart's file lacks, or has fewer values of. */
  missing: string[];
}

/** The restart ends with other checkpoints than the undisturbed run. */
export interface KeptDiffers extends Diverged<"kept"> {
  extra: string[];
  missing: string[];
  /** Set where only how many it keeps could be compared. */
  counts?: { got: number; wanted: number };
}

export interface LostLog {
  kind: "lost-log";
  file: string;
  /** How many rows it had at the kill, how many of those are gone, and the counters of the first. */
  had: number;
  count: number;
  counters: Record<string, number>;
}

/** At another number of ranks, this many of the first samples took the place of others. */
export interface SamplesDiffer extends Diverged<"samples"> {
  count: number;
  among: number;
}

export const isAboutKept = (problem: Problem): problem is KeptDiffers =>
  problem.kind === "diverged" && problem.subject === "kept";

export interface WrongSteps {
  kind: "wrong-steps";
  how: "runaway" | "too-many" | "none" | "ended" | "skipped";
  at?: Place;
  extra?: number;
  /** Where the undisturbed run ends. */
  end?: Place;
}

export interface LostWork {
  kind: "lost-work";
  pickUp: Place;
  startedOver: boolean;
  /** The step that it should not have gone back before, as an index and a place. No place means the end. */
  floor: { step: number; at?: Place; by: FloorReason };
}

/** What is wrong with one restart. `report/` puts it into words. */
export type Problem =
  | { kind: "restart-failed"; code: number; exception?: string; lastLine?: string }
  /** `afterDeathOf` is the rank whose death the others did not end on. */
  | { kind: "hang"; afterDeathOf?: number }
  | ({ kind: "missed-warning" } & Required<Pick<EventOf<"warned">, "signal" | "missed" | "program">>)
  | { kind: "ranks-disagree"; pickUps: { rank?: number; host?: string; at: Place }[] }
  | WrongSteps
  | LostWork
  | MetricDiffers
  | ArtifactDiffers
  | WeightsDiffer
  | SaveDiffers
  | KeptDiffers
  /** The restart did not begin with the state that was saved. Its lost parts say how. */
  | Diverged<"state">
  /** The changed command sets these, and the restart goes on with those of the save. */
  | (Diverged<"settings"> & { keys: string[] })
  | LostLog
  | SamplesDiffer;
