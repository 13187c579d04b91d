import { patternOf } from "../base/names.ts";
import type { Series } from "../history/reader/curve.ts";
import { pointsOf } from "../history/trace.ts";
import type { Evidence, Kill } from "./case.ts";
import { type Expectation, expectationOf } from "./expectation.ts";
import { type Inspection, inspect, judgedRunOf } from "./inspect.ts";
import { lostWorkOf } from "./lost-work.ts";

/** What the sound restarts that went on in mid-run were seen to agree on. A pass rests on this. */
export interface Proof {
  restarts: number;
  series: Series[];
  artifacts: string[];
  /** The sorts of checkpoint file whose tensors matched. */
  saves: string[];
  /** The most updates of one restart at which the live state matched. */
  updates: number;
  /** How many distinct steps that covers. */
  steps: number;
}

/** Why restarts with no problem have still not earned a pass. */
export type Doubt =
  | { lacks: "steps" | "a second step" | "a pick-up" | "a learned value" }
  | { lacks: "a second line" | "a quiet value"; series: Series[] };

export interface Judgement {
  expectation: Expectation;
  /** One for each restart that was tried. */
  inspections: (Inspection | undefined)[];
  proof: Proof;
  doubt?: Doubt;
}

/** The one judge of resumes: sweeps, replays and `toResumeLike` all come here. */
export function judge(evidence: Evidence): Judgement {
  const { restarts } = evidence;
  const expectation = expectationOf(evidence);
  const steps = pointsOf(evidence.reference).length;
  const inspectAt = (index: number, mayBeOver: boolean) => {
    const restart = restarts[index];
    const run = restart && judgedRunOf(restart);
    return run && inspect(run, restart, expectation, mayBeOver);
  };
  const lenient = restarts.map(({ kill }, index) => inspectAt(index, kill.mayBeOver ?? kill.reached >= steps - 2));

  // One line short of the end, a run may be over only if it saves each step before it tells of it.
  const leads = restarts.flatMap(({ kill }, index) =>
    kill.save && lenient[index]?.resumed ? [leadOf(kill, lenient[index])] : [],
  );
  const tellsFirst = leads.length > 0 && leads.every((lead) => lead <= 0);
  const alone = restarts.map(({ kill }, index) => {
    const isDoubtful = tellsFirst && kill.reached === steps - 2 && !kill.mayBeOver && lenient[index]?.pickUp === steps;
    return isDoubtful ? inspectAt(index, false) : lenient[index];
  });

  const lost = lostWorkOf(restarts, alone, expectation);
  const inspections = alone.map(
    (inspection, index) => inspection && { ...inspection, problem: lost[index] ?? inspection.problem },
  );
  const sound = inspections.filter((inspection) => inspection !== undefined).filter(({ problem }) => !problem);
  const proof = proofOf(sound, expectation);
  return { expectation, inspections, proof, doubt: doubtOf(sound, proof, expectation) };
}

const leadOf = ({ reached }: Kill, { pickUp = 0 }: Inspection) => pickUp - reached - 1;

function proofOf(sound: Inspection[], { traits }: Expectation): Proof {
  const runs = new Set<unknown>();
  const keys = new Set<string>();
  const artifacts = new Set<string>();
  const steps = new Map<string, Set<number>>();
  const saves = new Set<string>();
  let updates = 0;
  for (const { run, resumed, series, sameArtifacts, state } of sound) {
    if (!resumed) continue;
    for (const path of state?.sameSaves ?? []) saves.add(patternOf(path));
    updates = Math.max(updates, state?.live?.matched ?? 0);
    if (state?.live?.matched || state?.sameSaves.length) runs.add(run);
    for (const path of sameArtifacts) artifacts.add(path);
    if (sameArtifacts.length > 0) runs.add(run);
    for (const [key, outcome] of series) {
      if (outcome.is !== "same" || !outcome.isTelling) continue;
      runs.add(run);
      keys.add(key);
      steps.set(key, new Set([...(steps.get(key) ?? []), ...outcome.steps]));
    }
  }
  return {
    restarts: runs.size,
    series: [...traits].flatMap(([key, { series }]) => (keys.has(key) ? series : [])),
    artifacts: [...artifacts],
    saves: [...saves],
    updates,
    steps: Math.max(0, ...[...steps.values()].map(({ size }) => size)),
  };
}

function doubtOf(sound: Inspection[], proof: Proof, { traits, reference }: Expectation): Doubt | undefined {
  const outcomes = sound.flatMap(({ series }) => [...series]);
  // A series that was seen to differ on a first line alone is a mean, and may do so on a last line too.
  const averaged = new Set(
    outcomes.flatMap(([key, outcome]) => (outcome.is === "same" && outcome.excusedFirstLine ? key : [])),
  );
  const undecided = new Set(outcomes.flatMap(([key, { is }]) => (is === "undecided" && !averaged.has(key) ? key : [])));
  // Weights that match show that such a line was a mean.
  if (undecided.size > 0 && proof.updates === 0)
    return {
      lacks: "a second line",
      series: [...traits].flatMap(([key, { series }]) => (undecided.has(key) ? series : [])),
    };
  if (proof.restarts > 0) return undefined;

  const steps = pointsOf(reference).length;
  if (steps === 0 && reference.artifacts.size === 0) return { lacks: "steps" };
  if (!sound.some(({ resumed }) => resumed)) return { lacks: steps === 1 ? "a second step" : "a pick-up" };
  const noisy = [...traits.values()].filter(({ noise, moves, leftOut }) => noise && moves && !leftOut);
  return noisy.length > 0
    ? { lacks: "a quiet value", series: noisy.map(({ series }) => series) }
    : { lacks: "a learned value" };
}
