import { groupBy } from "../../base/group-by.ts";
import type { Occurrence } from "../../judge/decide.ts";
import { problemsOf } from "../../judge/inspect.ts";
import type { Judgement } from "../../judge/judge.ts";
import { isAboutKept, type Problem } from "../../judge/problem.ts";
import { type Circumstance, FINDING_KINDS, type FindingKind } from "../../model/findings.ts";
import { type CrashPoint, isSignal } from "../plan/crash-point.ts";
import { entryOf } from "../restart/inference.ts";

export interface Suspect extends Occurrence {
  /** Its index in the plan. */
  index: number;
  point: CrashPoint;
}

/** The crash points whose problems have one cause, as far as the evidence shows. */
export interface Group {
  kind: FindingKind;
  circumstance: Circumstance;
  /** The best witnesses first. */
  members: Suspect[];
  /** The member that showed it again, cold and alone. */
  witness?: Suspect;
}

type Inspections = Judgement["inspections"];

/**
 * `areSavesExact` says that each save is known to be one, since a line is printed for each step. `standIns` also
 * has an inspection for each point that was inferred.
 */
export function groupsOf(points: CrashPoint[], judgement: Judgement, areSavesExact: boolean, standIns: Inspections) {
  const suspects = judgement.inspections.flatMap((inspection, index): Suspect[] => {
    const point = points[index] as CrashPoint;
    const place = { index, point, circumstance: point.circumstance };
    return inspection ? problemsOf(inspection).map((problem) => ({ ...place, inspection, problem })) : [];
  });
  const settled = suspects.filter(({ point }) => point.circumstance === "any kill");
  const causes = [...groupBy(settled, (suspect) => causeOfSettled(suspect, settled)).values()];

  // What any kill brings about also shows at the rarer moments.
  const heirs = groupBy(
    suspects.filter(({ point }) => point.circumstance !== "any kill"),
    (rare) => causes.find((members) => members.some((other) => isSameFault(rare, other, judgement, areSavesExact))),
  );
  const unexplained = groupBy(heirs.get(undefined) ?? [], ({ point }) => point.circumstance);
  const inSaves = unexplained.get("a kill during a save") ?? [];
  const statesInSaves = new Set(inSaves.map(({ point }) => point.stateId));
  const notSeenInSaves = (circumstance: Circumstance) =>
    unexplained.get(circumstance)?.filter(({ point }) => !statesInSaves.has(point.stateId)) ?? [];
  const bySignal = (heirs.get(undefined) ?? []).filter(({ point }) => isSignal(point.circumstance));
  // A save that tears when it is killed does so whatever caused it.
  const isTornAlike = ({ point: { moment }, problem }: Suspect) =>
    moment.is === "signalled" && moment.killed && inSaves.some((other) => other.problem.kind === problem.kind);
  const rarer = [
    ...stretchesOf(inSaves, points, standIns),
    notSeenInSaves("a lagging sync"),
    unexplained.get("a second kill") ?? [],
    bySignal.filter((suspect) => !isTornAlike(suspect)),
    notSeenInSaves("a full disk"),
    unexplained.get("a damaged save") ?? [],
    // Ranks that wait for ever, or are started anew in a wrong way, are another fault than what a death leaves.
    ...groupBy(
      notSeenInSaves("a rank's death"),
      ({ point: { moment } }) => moment.is === "rank killed" && moment.sequel,
    ).values(),
  ];
  return [...causes, ...rarer].filter(({ length }) => length > 0).map((own) => groupOf(own, heirs.get(own) ?? []));
}

function groupOf(own: Suspect[], heirs: Suspect[]): Group {
  const kind = FINDING_KINDS.find((each) => own.some(({ problem }) => problem.kind === each)) as FindingKind;
  // The plainest witness shows that kind, and does not lie in the first save.
  const liesInFirstSave = ({ between, save }: CrashPoint) => between !== undefined && save === 0;
  const costOf = ({ problem, point, inspection }: Suspect) =>
    4 * Number(problem.kind !== kind) + 2 * Number(liesInFirstSave(point)) + Number(!inspection.lost.length);
  const members = own.toSorted((a, b) => costOf(a) - costOf(b));
  return { kind, circumstance: (own[0] as Suspect).circumstance, members: [...members, ...heirs] };
}

function errorTypeOf(problem: Problem): string {
  const exception = problem.kind === "restart-failed" ? problem.exception : undefined;
  return /[\w.]*(?:Error|Exception)\b/.exec(exception ?? "")?.[0] ?? "";
}

function causeOfSettled({ problem, inspection }: Suspect, all: Suspect[]): string {
  if (isAboutKept(problem)) return "kept";
  // Updates are placed by their weights, so weights that were saved too late also make their count look wrong.
  if (problem.kind === "wrong-steps" && inspection.lost[0]?.how === "of another update") return "diverged";
  // Ranks that disagree also hang or fail while they wait for each other.
  const isSymptom = problem.kind === "hang" || problem.kind === "restart-failed";
  if (isSymptom && all.some((other) => other.problem.kind === "ranks-disagree")) return "ranks-disagree";
  return problem.kind + errorTypeOf(problem);
}

/** A restart from inside a save that shows the same as one from a finished save has only loaded that save. */
function isSameFault(rare: Suspect, settled: Suspect, judgement: Judgement, areSavesExact: boolean): boolean {
  const { problem, point } = rare;
  const other = settled.problem;
  // The others wait for a dead rank whatever a restart does.
  if (point.strike && problem.kind === "hang") return false;
  if (isAboutKept(problem) || isAboutKept(other)) return isAboutKept(problem) && isAboutKept(other);
  // Steps that were skipped are then missing from what it learns.
  if (problem.kind === "diverged" && other.kind === "wrong-steps")
    return rare.inspection.pickUp === settled.inspection.pickUp;
  if (problem.kind !== other.kind) return false;
  if (problem.kind === "restart-failed") return errorTypeOf(problem) === errorTypeOf(other);
  const hasBothNeighbours = point.between?.every((index) => index === 0 || judgement.inspections[index]);
  if (problem.kind === "lost-work" && other.kind === "lost-work") {
    if (other.startedOver) return true;
    if (problem.floor.by === "signal") return false;
    return !hasBothNeighbours || rare.inspection.pickUp === settled.inspection.pickUp;
  }
  if (problem.kind !== "diverged" || other.kind !== "diverged" || !hasBothNeighbours || !areSavesExact) return true;
  const lostBy = ({ inspection }: Suspect) => inspection.lost[0]?.part;
  if (rare.inspection.lost[0]?.isCertain && lostBy(rare) === lostBy(settled)) return true;
  if (problem.subject !== "metric" || other.subject !== "metric")
    return problem.subject === other.subject
      ? lostBy(rare) === lostBy(settled)
      : rare.inspection.pickUp === settled.inspection.pickUp;
  if (rare.inspection.pickUp !== settled.inspection.pickUp) return false;
  const isSameValue = problem.at?.position === other.at?.position && String(problem.got) === String(other.got);
  return !judgement.expectation.traits.get(problem.key)?.isRepeatable || (problem.key === other.key && isSameValue);
}

/**
 * Within a save, the points from one sound state to the next have one cause, however they fail. So do the stretches of
 * other saves that touch the same kinds of file.
 */
function stretchesOf(suspects: Suspect[], points: CrashPoint[], inspections: Inspections): Suspect[][] {
  const hasGaps = points.some((point, index) => point.circumstance === "a kill during a save" && !inspections[index]);
  if (hasGaps) return [suspects];
  let stretches: { entries: Set<string | undefined>; members: Suspect[] }[] = [];
  for (const [turn, suspect] of suspects.entries()) {
    const previous = suspects[turn - 1];
    const isAdjacent =
      previous?.point.save === suspect.point.save &&
      inspections.slice(previous?.index, suspect.index).every((each) => each?.problem);
    // The stretch of the previous suspect is always the last.
    const related = stretches.filter(
      ({ entries }, place) => entries.has(entryOf(suspect.point)) || (isAdjacent && place === stretches.length - 1),
    );
    const entries = new Set([...related.flatMap((each) => [...each.entries]), entryOf(suspect.point)]);
    const members = [...related.flatMap((each) => each.members), suspect];
    stretches = [...stretches.filter((each) => !related.includes(each)), { entries, members }];
  }
  const inOrder = stretches.map(({ members }) => members.sort((a, b) => a.index - b.index));
  return inOrder.sort(([a], [b]) => (a?.index ?? 0) - (b?.index ?? 0));
}
