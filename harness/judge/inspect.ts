import type { Point } from "../history/reader/curve.ts";
import { hasSteps, pointsOf, type Trace } from "../history/trace.ts";
import type { Restart } from "./case.ts";
import type { Answered, Resume } from "./evidence/answer.ts";
import { compareSteps, endingProblem } from "./evidence/steps.ts";
import type { Expectation } from "./expectation.ts";
import type { Problem } from "./problem.ts";
import { askSources, toldAs } from "./ranking.ts";
import { pairingsOf } from "./series/align.ts";
import type { Lost } from "./state/lost.ts";
import { hasDrifted, type Overlap, overlapsOf } from "./state/overlap.ts";

/** What one restart showed. */
export interface Inspection {
  run: Trace;
  /** The index of the step at which it picked up, or the number of steps if none was left. Unknown if it failed. */
  pickUp?: number;
  /** It went on from its state, with work left to do. One that starts over matches too, and shows nothing. */
  resumed: boolean;
  /** For each source, its points under their index in the reference. */
  aligned: Map<number, Point>[];
  overlaps: Overlap[];
  answers: Answered[];
  /** What it lacked, the root cause first. Unless a part `isCertain`, that is a fault only if something then differs. */
  lost: Lost[];
  /** It lacked something that the user allows, so its values are bound to differ. */
  isExcused: boolean;
  problem?: Problem;
  /** Faults of their own, which that problem does not explain. */
  besides: Problem[];
}

export const problemsOf = ({ problem, besides }: Inspection): Problem[] => (problem ? [problem, ...besides] : []);

export const judgedRunOf = ({ runs }: Restart): Trace | undefined => runs.findLast(({ slowed }) => !slowed);

/** Judges one restart by itself. `mayBeOver` says that its state may be that of a run with no steps left. */
export function inspect(run: Trace, restart: Restart, expectation: Expectation, mayBeOver: boolean): Inspection {
  const resume = resumeOf(run, restart, expectation, mayBeOver);
  const { pairings, overlaps } = resume;
  const hasFailed = endingProblem(run) !== undefined;
  const answers: Answered[] = hasFailed
    ? compareSteps(resume, []).map((answer) => ({ ...answer, source: "steps" }))
    : askSources(resume);

  const [primary] = pairings;
  const steps = pointsOf(expectation.reference).length;
  const isKnown = primary && !hasFailed && !primary.curve.hasCarriedRows && (!run.wasKilled || hasSteps(run));
  const pickUp = isKnown ? (answers.find((answer) => answer.pickUp)?.pickUp ?? primary.alignment.pickUp) : undefined;
  const isMidRun = steps > 1 ? pickUp !== undefined && pickUp > 0 && pickUp < steps : didLessWork(run, expectation);
  const isPlacedBySeam = answers.some(
    (answer) => ["seam", "changed"].includes(answer.source) && answer.is === "same" && answer.isLearned,
  );

  const differences = answers.filter((answer) => answer.is === "different");
  const [main] = differences.filter(toldAs).sort((a, b) => (toldAs(a) ?? 0) - (toldAs(b) ?? 0));
  const [problem, ...besides] = [main, ...differences.filter((each) => !toldAs(each))].flatMap(
    (each) => each?.problem ?? [],
  );
  return {
    run,
    pickUp,
    resumed: !hasFailed && (isMidRun || (isPlacedBySeam && pickUp !== 0)),
    aligned: pairings.map(({ alignment }) => alignment.points),
    overlaps,
    answers,
    lost: lostIn(answers),
    isExcused: answers.some((answer) => answer.is === "unknown" && answer.reason === "allowed"),
    problem,
    besides,
  };
}

function resumeOf(run: Trace, { kill, origin: later }: Restart, expectation: Expectation, mayBeOver: boolean): Resume {
  const { reference, origin = later, isOriginAlike, invariants, change, scale } = expectation;
  const pairings = pairingsOf(run, expectation);
  const pickUp = pairings[0]?.alignment.pickUp ?? 0;
  const goesOn = pointsOf(reference).length > 1 ? pickUp !== 0 : didLessWork(run, expectation);
  if (goesOn && change && pickUp > change.alikeUntil)
    return { run, kill, expectation, pairings, overlaps: [], mayBeOver, apart: "changed" };
  const isOwn = goesOn && !kill.isOtherRun;
  const isAlike = isOriginAlike && !kill.isOtherRun && !(later && hasDrifted(later, reference));
  const cutFrom = goesOn ? (isAlike ? reference : (later ?? origin)) : undefined;
  const overlaps = invariants ? [] : overlapsOf(run, { reference, cutFrom, pickUp }, scale);
  const apart = goesOn ? (isOwn && isOriginAlike ? undefined : "another run") : "started over";
  return { run, kill, expectation, origin, pairings, overlaps, mayBeOver, apart };
}

/** With no steps to go by, a restart that read its state and then saved less often went on from it. */
function didLessWork({ read = [], writes }: Trace, { reference }: Expectation): boolean {
  return read.length > 0 && writes !== undefined && writes > 0 && writes < (reference.writes ?? 0);
}

/** The seam says best. But any plain number on the program's objects may differ, so while the weights agree, a key of a save says more. */
function lostIn(answers: Answered[]): Lost[] {
  const live = answers.flatMap(({ source, lost = [] }) => (source === "saves" ? [] : lost));
  const inSaves = answers.find(({ source, lost }) => source === "saves" && lost?.length)?.lost;
  const hasParted = answers.some(({ source, is }) => source === "live" && is === "different");
  const isVague = live.every(({ part }) => part === "other") && !(hasParted && live.length > 0);
  return (isVague && inSaves) || live;
}
