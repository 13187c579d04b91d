import { rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { groupBy } from "../base/group-by.ts";
import { patternOf } from "../base/names.ts";
import { pointsOf } from "../history/trace.ts";
import type { Judgement } from "../judge/judge.ts";
import { bearsOnSteps, type Lost } from "../judge/state/lost.ts";
import type { SweepOptions } from "../model/verify-options.ts";
import { accepts, type Baseline } from "./baseline.ts";
import { causeOf } from "./confirm/cause.ts";
import type { Confirmation, ConfirmedGroup } from "./confirm/confirm.ts";
import type { Suspect } from "./confirm/groups.ts";
import { whyLost } from "./confirm/in-saves.ts";
import type { Explored } from "./explore.ts";
import type { Places } from "./media/media.ts";
import type { ReadSaves } from "./media/read-saves.ts";
import { hostsThatMayExplain, needOf } from "./network.ts";
import { homeOf } from "./options.ts";
import { type FoundFault, killedAt, type PointOutcome, type SweepDoubt, type SweepOutcome } from "./outcome.ts";
import type { CrashPoint } from "./plan/crash-point.ts";
import { earlierCheckpointOf, isShared } from "./record/outside.ts";
import type { RecordedProgram } from "./record/record.ts";
import type { Replayable } from "./replay/save.ts";
import { withStandIns } from "./restart/inference.ts";

export interface Finished {
  options: SweepOptions;
  places: Places;
  readSaves: ReadSaves;
  saveReplay(folder: string, finding: Replayable): Promise<string[]>;
  recording: RecordedProgram;
  explored: Explored;
  confirmation: Confirmation;
  baseline: Baseline;
  evidence: string;
}

/** The history of a sound restart is kept only up to this size, since there may be hundreds. */
const LARGEST_SOUND_HISTORY = 2 ** 20;

/** Turns a sweep's restarts into faults and a verdict, and keeps what is needed to see each again. */
export async function conclude(
  finished: Finished,
): Promise<Pick<SweepOutcome, "verdict" | "doubt" | "faults" | "points" | "judgement">> {
  const { explored, confirmation } = finished;
  const { judgement, groups } = confirmation;
  const faults: FoundFault[] = [];
  const { second, run } = finished.recording;
  const usual = [second, run].flatMap(({ end }) => end.unreached ?? []);
  const wanted: string[] = [];
  for (const group of groups) {
    const { witness } = group;
    const hosts = witness ? hostsThatMayExplain(witness.problem, witness.inspection.run, usual) : [];
    wanted.push(...hosts);
    if (witness && hosts.length === 0)
      faults.push(await faultOf(group, witness, join(finished.evidence, `finding-${faults.length + 1}`), finished));
  }
  await dropLargeHistories(judgement);

  const unconfirmed = new Set(
    groups.flatMap(({ witness, members }) => (witness ? [] : members.map(({ point }) => point.stateId))),
  );
  const fails = faults.some(({ isAccepted }) => !isAccepted);
  const need = wanted.length > 0 ? needOf([...new Set(wanted)], finished.options) : undefined;
  const doubt = fails
    ? undefined
    : need
      ? { lacks: "the network" as const, ...need }
      : doubtOf(finished, faults, unconfirmed.size);
  const points = outcomesOf(explored, confirmation, unconfirmed);
  return { verdict: fails ? "fail" : doubt ? "inconclusive" : "pass", doubt, faults, points, judgement };
}

async function faultOf(
  { kind, circumstance, members }: ConfirmedGroup,
  witness: Suspect,
  folder: string,
  finished: Finished,
): Promise<FoundFault> {
  const { places, recording, explored, confirmation, baseline, readSaves, saveReplay } = finished;
  const { trials, judgement } = confirmation;
  const { dialect, reference } = judgement.expectation;
  const killed = killedAt(witness.point, dialect, reference);
  const replayNeeds = await saveReplay(folder, { witness, killed, trials, expectation: judgement.expectation });
  const scene = {
    points: explored.points,
    inspections: judgement.inspections,
    trials,
    outside: recording.launch.outside ?? {},
    workingFolder: places.workingFolder,
    steps: pointsOf(reference).length,
  };
  const lost = lostBehind(witness);
  const seen = causeOf(witness, scene);
  const inSaves = circumstance === "any kill" && lost[0] && (await whyLost(lost[0], witness.point.state, readSaves));
  const states = new Set(members.map(({ point }) => point.stateId));
  const inferred = [...explored.inferences].flatMap(([stateId, { from }]) =>
    states.has(from) && !trials.has(stateId) ? stateId : [],
  );
  const acceptsEach = members.every(({ problem, point }) => accepts(baseline, problem.kind, point.circumstance));
  // The member that confirmed it may show the fault in another way than the first did.
  const shownAs = witness.point.circumstance === circumstance ? witness.problem.kind : kind;
  return {
    kind: shownAs,
    circumstance,
    killed,
    problem: witness.problem,
    inspection: witness.inspection,
    lost,
    cause: (seen?.is !== "file outside" && inSaves) || seen,
    states: new Set([...states, ...inferred]).size,
    alsoAs: [...new Set(members.map(({ problem }) => problem.kind))].filter((other) => other !== shownAs),
    isAccepted: accepts(baseline, shownAs, circumstance) || acceptsEach,
    replayFolder: folder,
    replayNeeds,
  };
}

/** What the restart lacked, if that can explain its problem. */
function lostBehind({ problem, inspection }: Suspect): Lost[] {
  const { lost = [], isExcused = false } = inspection.state ?? {};
  if (isExcused || problem !== inspection.problem) return [];
  const explainsSteps = problem.kind === "wrong-steps" && lost[0] && bearsOnSteps(lost[0]);
  return problem.kind === "diverged" || explainsSteps ? lost : [];
}

function doubtOf(finished: Finished, accepted: FoundFault[], unconfirmed: number): SweepDoubt | undefined {
  const { options, recording, explored, confirmation } = finished;
  const { points, untried } = explored;
  const { doubt, expectation, inspections } = confirmation.judgement;
  if (unconfirmed > 0) return { lacks: "confirmation", states: unconfirmed };
  const outside = doubtFromOutside(finished);
  if (outside) return outside;
  // A fault that every restart has leaves none that is sound, and the team has accepted that.
  const isExplained = accepted.some(({ circumstance }) => circumstance === "any kill");
  const budgetDoubt: SweepDoubt | undefined = untried > 0 ? { lacks: "budget", sorts: untried } : undefined;
  if (recording.run.unmatchedGlobs.length > 0) return { lacks: "its artifact" };
  if (!doubt || isExplained) return budgetDoubt;
  if (points.every(({ state }) => state.size === 0))
    return { lacks: homeOf(options) === "working folder" ? "a write" : "a checkpoint" };
  if (doubt.lacks !== "a pick-up") return doubt;
  if (inspections.some((each) => each?.run.curves[0]?.hasCarriedRows)) return { lacks: "rows of its own" };
  const lastStep = pointsOf(expectation.reference).length - 1;
  const savesInMidRun = points.some(
    ({ kill }) => kill.save?.files.length && kill.reached >= 0 && kill.reached < lastStep,
  );
  return savesInMidRun || lastStep < 0 ? (budgetDoubt ?? doubt) : { lacks: "a save in mid-run" };
}

/** A run that leans on a real file of the user's proves nothing about a new machine. */
function doubtFromOutside({ options, places, recording, confirmation }: Finished): SweepDoubt | undefined {
  const { run, life, trace, launch } = recording;
  const earlier = earlierCheckpointOf(run, life, options);
  const [first, second] = pointsOf(trace).map(({ position }) => position);
  const beginsLate = first === undefined || first > (second ?? first + 1) - first;
  if (earlier && beginsLate) return { lacks: "a fresh start", path: earlier };
  const sought = confirmation.judgement.inspections.flatMap((each) => (each?.resumed && each.run.sought) || []);
  const shared = sought.find((path) => launch.outside?.[patternOf(path)] && isShared(path, places));
  return shared ? { lacks: "a file of its own", path: shared } : undefined;
}

/** One for each state. Of points that hold the same, the one with a problem says most, and then one between saves. */
function outcomesOf(
  { points, inferences }: Explored,
  { judgement, trials }: Confirmation,
  unconfirmed: Set<string>,
): PointOutcome[] {
  const { expectation } = judgement;
  const inspections = withStandIns(points, judgement.inspections, inferences);
  const costOf = (index: number) =>
    2 * Number(!inspections[index]?.problem) + Number(points[index]?.circumstance !== "any kill");
  const byState = groupBy(points.keys(), (index) => points[index]?.stateId);
  const chosen = [...byState.values()].map((same) => same.sort((a, b) => costOf(a) - costOf(b))[0] as number);
  return chosen
    .sort((a, b) => a - b)
    .map((index) => {
      const point = points[index] as CrashPoint;
      const inference = inferences.get(point.stateId);
      const hasOwnRun = (trials.get(point.stateId)?.length ?? 0) > 1;
      return {
        circumstance: point.circumstance,
        killed: killedAt(point, expectation.dialect, expectation.reference),
        state: point.state,
        isJudged: inspections[index] !== undefined,
        inferredBy: hasOwnRun ? undefined : inference?.by,
        problem: inspections[index]?.problem,
        isUnconfirmed: unconfirmed.has(point.stateId),
      };
    });
}

async function dropLargeHistories({ inspections }: Judgement): Promise<void> {
  const needed = new Set(inspections.flatMap((each) => (each?.problem ? each.run.path : [])));
  for (const path of new Set(inspections.flatMap((each) => each?.run.path ?? [])))
    if (!needed.has(path) && (await stat(path)).size > LARGEST_SOUND_HISTORY) await rm(path);
}
