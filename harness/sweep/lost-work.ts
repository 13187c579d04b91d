import { labelOf } from "../history/curve.ts";
import type { Inspection, Outcome, Problem, Reference } from "../judge/restart.ts";
import type { CrashPoint } from "./crash-points.ts";
import { patternOf } from "./file-names.ts";
import { sizeOf } from "./snapshots.ts";

export interface Judged extends Inspection {
  outcome: Outcome;
  /** The index in the reference before which this restart should not have picked up. */
  floor?: number;
}

/** Adds the problems that show only when restarts are set beside each other. */
export function markLostWork(judged: Map<CrashPoint, Judged>, reference: Reference): void {
  const loaded = mainLoadedFile(judged);
  const pickUp = (point: CrashPoint) => judged.get(point.servedBy ?? point)?.pickUp;
  const hasResumed = [...judged].some(([point, { pickUp, outcome }]) =>
    pickUp === undefined ? outcome.reads?.some((path) => sizeOf(point.snapshot.get(path)) > 0) : pickUp > 0,
  );
  const unsound = new Set([...judged].flatMap(([point, { problem }]) => (problem ? [point] : [])));
  const furthestBefore = runningMaximum((point) => (unsound.has(point.servedBy ?? point) ? 0 : (pickUp(point) ?? 0)));
  for (const [point, result] of judged) {
    if (result.pickUp === undefined || point.isCleanUp || (result.problem && result.problem.kind !== "diverged"))
      continue;
    const wentBackFrom = furthestBefore(point);
    // Judged by its lack of progress too, since the step that a save holds cannot be seen from outside.
    const ignoredSave = point.saves.findLast(
      (save) =>
        !save.background &&
        save.written.some((path) => patternOf(path) === loaded) &&
        (result.pickUp as number) <= (pickUp(save.from) ?? -1),
    );
    const neverResumes =
      !hasResumed && point.circumstance === "any kill" && !point.isFinished && holdsCheckpoint(point);
    const demands: [number | undefined, string][] = [
      [point.mustReach, "the save that SIGTERM should have caused"],
      [wentBackFrom, "a restart from an earlier moment"],
      [ignoredSave?.after, "the last finished save"],
      [neverResumes ? point.after : undefined, "the last save, which no restart used"],
    ];
    const [floor, by] = demands.find(([index]) => index !== undefined && (result.pickUp as number) < index) ?? [];
    if (floor !== undefined)
      Object.assign(result, { floor, problem: lostWork(result.pickUp, floor, by as string, reference) });
  }
}

/** Returns the function that gives the highest value among all the states before a point. Each is visited once. */
function runningMaximum(valueAt: (point: CrashPoint) => number): (point: CrashPoint) => number {
  const upTo = new Map<CrashPoint | undefined, number>([[undefined, 0]]);
  return ({ previous }) => {
    const unvisited: CrashPoint[] = [];
    for (let point = previous; point && !upTo.has(point); point = point.previous) unvisited.push(point);
    for (const point of unvisited.reverse()) upTo.set(point, Math.max(upTo.get(point.previous) ?? 0, valueAt(point)));
    return upTo.get(previous) ?? 0;
  };
}

export function lostWork(pickUp: number, floor: number, by: string, { points, dialect }: Reference): Problem {
  const label = (index: number) => (points[index] ? labelOf(points[index].position, dialect) : "the end");
  return {
    kind: "lost-work",
    evidence: `The restart ${pickUp === 0 ? "started over at" : "went back to"} ${label(pickUp)}, though ${by} reached ${label(floor)}`,
  };
}

/** The name, digits aside, of the largest file that a successful resume read. */
function mainLoadedFile(judged: Map<CrashPoint, Judged>): string | undefined {
  const read = [...judged].flatMap(([{ snapshot }, { pickUp, outcome }]) =>
    pickUp ? (outcome.reads ?? []).map((path) => ({ path, size: sizeOf(snapshot.get(path)) })) : [],
  );
  const largest = read.sort((a, b) => b.size - a.size)[0];
  return largest?.size ? patternOf(largest.path) : undefined;
}

/** A table of metrics or a copy of the settings is no checkpoint. */
export function holdsCheckpoint({ saves, snapshot }: CrashPoint): boolean {
  const isRecord = (path: string) =>
    /\.(csv|tsv|jsonl|md|png|svg|ya?ml)$|(^|\/)(metrics|history|log|results?)\b[^/]*$/i.test(path);
  return saves.some(
    ({ after, written }) => after >= 0 && written.some((path) => sizeOf(snapshot.get(path)) > 0 && !isRecord(path)),
  );
}
