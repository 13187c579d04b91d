import type { Dialect } from "../history/reader/dialect.ts";
import type { Trace } from "../history/trace.ts";
import type { Kept } from "../hosts/set-aside.ts";
import type { Case } from "../judge/case.ts";
import type { Acceptance, Occurrence } from "../judge/decide.ts";
import type { Judgement, Uncompared, Unproven } from "../judge/judge.ts";
import { type Place, type Problem, placeOf } from "../judge/problem.ts";
import type { Accepted } from "../model/baseline.ts";
import type { Circumstance, FindingKind } from "../model/findings.ts";
import type { VerifyOptions } from "../model/verify-options.ts";
import type { Diagnosis } from "./diagnose/diagnosis.ts";
import type { Hindrance } from "./faults/fault.ts";
import type { Storage } from "./media/bucket-mounts.ts";
import type { Protection } from "./media/folders/folders.ts";
import type { State } from "./media/state.ts";
import type { NetworkNeed } from "./network.ts";
import type { CrashPoint, Moment } from "./plan/crash-point.ts";
import type { ReasonToRunAlone } from "./record/alone.ts";
import type { Inference } from "./restart/inference.ts";
import type { SchedulerNote } from "./schedulers/scheduler.ts";

/** Where a kill landed. */
export interface Killed {
  moment: Moment;
  after?: Place;
  /** Set for a second kill: where the first one landed. */
  resumed?: { after?: Place };
}

export function killedAt(point: CrashPoint, given: Pick<Case, "dialect" | "reference" | "beforeChange">): Killed {
  const references = { ...given, reference: given.beforeChange ?? given.reference };
  const { moment, kill, signalledAt, resumedAfter } = point;
  const resumed = resumedAfter === undefined ? undefined : { after: placeOf(resumedAfter, references) };
  return { moment, after: placeOf(signalledAt ?? kill.reached, references), resumed };
}

export interface FoundFault extends Occurrence, Acceptance {
  kind: FindingKind;
  killed: Killed;
  diagnosis: Diagnosis;
  /** How many distinct states show it. */
  states: number;
  /** The other ways in which it shows. */
  alsoAs: FindingKind[];
  /** The variables that its replay needs, since the secrets in them were not stored. */
  replayNeeds: string[];
  replayFolder: string;
}

export interface PointOutcome {
  circumstance: Circumstance;
  killed: Killed;
  state: State;
  isJudged: boolean;
  /** Set if it had no restart of its own. */
  inferredBy?: Inference["by"];
  problem?: Problem;
  isUnconfirmed: boolean;
}

/** Why a sweep with no finding has not earned a pass. */
export type SweepDoubt =
  | Unproven
  | Uncompared
  /** `written` are the files that it wrote instead. */
  | { lacks: "a checkpoint" | "a write"; written: string[] }
  | { lacks: "a step to warn at" }
  | { lacks: "a save in mid-run" | "rows of its own" }
  | { lacks: "that artifact"; glob: string }
  | { lacks: "a fresh start" | "a file of its own"; path: string }
  | ({ lacks: "the network" } & NetworkNeed)
  | { lacks: "tracing"; fault: string }
  | { lacks: "confirmation"; states: number }
  | { lacks: "budget"; sorts: number }
  | { lacks: "time"; to: "record" | "wait for a restart" | "test --allow" }
  | { lacks: "time"; to: "confirm"; id: string }
  /** With no `count`, none has been run. */
  | { lacks: "a shard"; missing: number[]; count?: number };

export type Note =
  | { about: "cold starts" | "sampling" | "thinning" | "a terminal" | "an idle allowance" }
  | { about: "hidden memory" | "a hidden process" | "an open network" }
  | { about: "the probe" | "the diagnosis"; failure?: string }
  | { about: "an unreadable save"; path: string; reason: string }
  | { about: "a hiding allowance"; names: string[] }
  | { about: "joining"; restarts: number }
  | { about: "faults left out"; faults: string[] }
  | { about: "a fault that cannot strike"; fault: string; because: Hindrance }
  | SchedulerNote
  | { about: "refusals"; storage: Storage; refused: Trace["refusedByMount"] }
  | { about: "running alone"; reason: ReasonToRunAlone }
  | { about: "memory maps" | "real files"; paths: string[] }
  | ({ about: "the network" } & NetworkNeed)
  | { about: "protection"; protection: PartialProtection }
  | { about: "an earlier checkpoint" | "upload markers"; path: string }
  | { about: "kept files"; kept: Kept }
  | { about: "evidence"; insteadOf: string };

export type PartialProtection = Exclude<Protection, { by: "layers" }>;

export type Openings = Pick<VerifyOptions, "network" | "unprotected">;

/** All that a sweep found, as data. `report/` puts it into words. */
export interface SweepOutcome {
  verdict: "pass" | "fail" | "inconclusive";
  doubt?: SweepDoubt;
  command: string[];
  /** What the sweep was allowed, and its replays need too. */
  openings: Openings;
  /** What no report may show. */
  secrets: string[];
  faults: FoundFault[];
  points: PointOutcome[];
  judgement: Judgement;
  /** The baseline's entries that no fault needed. */
  unused: Accepted[];
  notes: Note[];
  evidence: string;
  seconds: number;
}

/** What a sweep tells while it runs. */
export type SweepEvent =
  | { is: "recording" }
  | { is: "unprotected"; protection: PartialProtection }
  | { is: "kept"; kept: Kept }
  | { is: "packed"; message: string }
  | { is: "remote"; jobs: number; instanceType: string; isLocalCloud: boolean; hours: number; mostHours: number }
  | { is: "recognised"; dialect: Dialect; reference: Trace }
  | { is: "planned"; states: number; restarts: number; jobs: number; seconds: number; isLong: boolean }
  | { is: "progress"; done: number; total: number; secondsLeft?: number }
  | { is: "suspected"; killed: Killed; problem: Problem }
  | { is: "confirming" | "diagnosing"; kind: FindingKind; circumstance: Circumstance };

export interface Observer {
  tell(event: SweepEvent): void;
  signal?: AbortSignal;
}
