import { rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { groupBy } from "../base/group-by.ts";
import { patternOf } from "../base/names.ts";
import { pointsOf } from "../history/trace.ts";
import { type Acceptance, decide } from "../judge/decide.ts";
import type { Judgement } from "../judge/judge.ts";
import type { Baseline } from "../model/baseline.ts";
import { findingId } from "../model/findings.ts";
import type { Confirmation } from "./confirm/confirm.ts";
import type { Group, Suspect } from "./confirm/groups.ts";
import type { Diagnose } from "./diagnose/diagnose.ts";
import type { Explored } from "./explore.ts";
import { hostsThatMayExplain, needOf } from "./network.ts";
import { homeOf } from "./options.ts";
import { type FoundFault, killedAt, type PointOutcome, type SweepDoubt } from "./outcome.ts";
import type { CrashPoint } from "./plan/crash-point.ts";
import { earlierCheckpointOf, isShared, namesWrittenBy } from "./record/outside.ts";
import type { RecordedProgram } from "./record/record.ts";
import type { Replayable } from "./replay/save.ts";
import type { Running } from "./run/order.ts";
import { schedulerOf } from "./schedulers/schedulers.ts";

export interface Finished extends Running {
  diagnose: Diagnose;
  saveReplay(folder: string, finding: Replayable): Promise<string[]>;
  recording: RecordedProgram;
  explored: Explored;
  confirmation: Confirmation;
  baseline: Baseline;
  evidence: string;
  /** What the earlier stages had to leave out. */
  gap?: SweepDoubt;
}

/** The history of a sound restart is kept only up to this size, since there may be hundreds. */
const LARGEST_SOUND_HISTORY = 2 ** 20;

/** Turns a sweep's restarts into faults and a verdict, and keeps what is needed to see each again. */
export async function conclude(finished: Finished) {
  const { explored, confirmation, recording, baseline, options } = finished;
  const { judgement, groups } = confirmation;
  const usual = [recording.second, recording.run].flatMap(({ end }) => end.unreached ?? []);
  const hostsFor = ({ witness }: Group) =>
    witness ? hostsThatMayExplain(witness.problem, witness.inspection.run, usual) : [];
  const hosts = [...new Set(groups.flatMap(hostsFor))];
  const confirmed = groups.filter((group) => group.witness && hostsFor(group).length === 0);
  const unconfirmed = new Set(
    groups.flatMap(({ witness, members }) => (witness ? [] : members.map(({ point }) => point.stateId))),
  );
  const suspect = groups.find(({ witness }) => !witness);
  const [glob] = recording.run.unmatchedGlobs;
  const spoilers: (SweepDoubt | false | undefined)[] = [
    hosts.length > 0 && { lacks: "the network", ...needOf(hosts, options) },
    suspect &&
      confirmation.ranOutOfTime && { lacks: "time", to: "confirm", id: findingId(suspect.kind, suspect.circumstance) },
    unconfirmed.size > 0 && { lacks: "confirmation", states: unconfirmed.size },
    finished.gap,
    explored.wasOverdue && { lacks: "time", to: "wait for a restart" },
    doubtFromOutside(finished),
    glob !== undefined && { lacks: "that artifact", glob },
    judgement.unproven && whyNoRestartWentOn(finished),
  ];
  const { outcome, doubt, acceptances, unused } = decide<SweepDoubt>({
    findings: confirmed.map(({ members }) => members),
    judgements: [judgement],
    spoiled: spoilers.find(Boolean) || undefined,
    untried: explored.untried > 0 ? { lacks: "budget", sorts: explored.untried } : undefined,
    baseline,
  });

  const faults: FoundFault[] = [];
  for (const [index, group] of confirmed.entries()) {
    const fault = await faultOf(group, join(finished.evidence, `finding-${index + 1}`), finished);
    faults.push({ ...fault, ...(acceptances[index] as Acceptance) });
  }
  await dropLargeHistories(judgement);
  return { verdict: outcome, doubt, faults, points: outcomesOf(finished, unconfirmed), judgement, unused };
}

async function faultOf(group: Group, folder: string, finished: Finished): Promise<Omit<FoundFault, keyof Acceptance>> {
  const { kind, circumstance, members } = group;
  const witness = group.witness as Suspect;
  const { explored, confirmation, diagnose, saveReplay } = finished;
  const { trials, judgement } = confirmation;
  const { expectation } = judgement;
  const killed = killedAt(witness.point, expectation);
  const saving = saveReplay(folder, { witness, killed, trials, expectation });
  const diagnosing = diagnose(group);
  // Neither may still be at work when the other's failure ends the sweep.
  await Promise.allSettled([saving, diagnosing]);
  const states = new Set(members.map(({ point }) => point.stateId));
  const inferred = [...explored.inferences].flatMap(([stateId, { from }]) =>
    states.has(from) && !trials.has(stateId) ? stateId : [],
  );
  // The member that confirmed it may show the fault in another way than the first did.
  const shownAs = witness.point.circumstance === circumstance ? witness.problem.kind : kind;
  return {
    kind: shownAs,
    circumstance,
    killed,
    problem: witness.problem,
    inspection: witness.inspection,
    diagnosis: await diagnosing,
    states: new Set([...states, ...inferred]).size,
    alsoAs: [...new Set(members.map(({ problem }) => problem.kind))].filter((other) => other !== shownAs),
    replayFolder: folder,
    replayNeeds: await saving,
  };
}

/** What the crash points say of it, if anything. */
function whyNoRestartWentOn(finished: Finished): SweepDoubt | undefined {
  const { options, places, recording, explored, confirmation } = finished;
  const { points } = explored;
  const { unproven, expectation, inspections } = confirmation.judgement;
  const written = namesWrittenBy(recording.run, places);
  if (points.every(({ state }) => state.size === 0)) {
    const mayBeWarned = recording.handlesSignal || schedulerOf(options).noticesFor(recording.trace)[0].by;
    if (mayBeWarned && written.length === 0 && !recording.steps.arePrinted) return { lacks: "a step to warn at" };
    return { lacks: homeOf(options) === "working folder" ? "a write" : "a checkpoint", written };
  }
  if (unproven?.lacks !== "a pick-up") return undefined;
  if (inspections.some((each) => each?.run.curves[0]?.hasCarriedRows)) return { lacks: "rows of its own" };
  const lastStep = pointsOf(expectation.reference).length - 1;
  const savesInMidRun = points.some(
    ({ kill }) => kill.save?.files.length && kill.reached >= 0 && (kill.save.begun ?? kill.reached) < lastStep,
  );
  return savesInMidRun || lastStep < 0 ? undefined : { lacks: "a save in mid-run" };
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
function outcomesOf({ explored, confirmation }: Finished, unconfirmed: Set<string>): PointOutcome[] {
  const { points, inferences } = explored;
  const { judgement, trials, standIns: inspections } = confirmation;
  const costOf = (index: number) =>
    2 * Number(!inspections[index]?.problem) + Number(points[index]?.circumstance !== "any kill");
  const byState = groupBy(points.keys(), (index) => points[index]?.stateId);
  const chosen = [...byState.values()].map((same) => same.sort((a, b) => costOf(a) - costOf(b))[0] as number);
  return chosen
    .sort((a, b) => a - b)
    .map((index) => {
      const point = points[index] as CrashPoint;
      const hasOwnRun = (trials.get(point.stateId)?.length ?? 0) > 1;
      return {
        circumstance: point.circumstance,
        killed: killedAt(point, judgement.expectation),
        state: point.state,
        isJudged: inspections[index] !== undefined,
        inferredBy: hasOwnRun ? undefined : inferences.get(point.stateId)?.by,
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
