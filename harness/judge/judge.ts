import { groupBy } from "../base/group-by.ts";
import { patternOf } from "../base/names.ts";
import type { EventOf } from "../history/events.ts";
import type { Series } from "../history/reader/curve.ts";
import { pointsOf } from "../history/trace.ts";
import type { Case, Kill } from "./case.ts";
import type { Answered } from "./evidence/answer.ts";
import { type Expectation, expectationOf } from "./expectation.ts";
import { type Inspection, inspect, judgedRunOf } from "./inspect.ts";
import { lostWorkOf } from "./lost-work.ts";
import { largest } from "./series/samples.ts";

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

export type Unknown = Answered & { is: "unknown" };

/** Why no restart has shown that the program resumes. */
export type Unproven =
  | { lacks: "steps" | "a second step" | "a pick-up" | "a learned value" | "a shared save" }
  | { lacks: "a quiet value"; series: Series[] };

/** Something that was not compared, and had to be. */
export type Uncompared = { lacks: "an answer"; unknown: Unknown[] } | { lacks: "an artifact"; path: string };

export interface Judgement {
  expectation: Expectation;
  /** One for each restart that was tried. */
  inspections: (Inspection | undefined)[];
  proof: Proof;
  unproven?: Unproven;
  uncompared?: Uncompared;
}

/** The one judge of resumes. Sweeps, replays, `toResumeLike` and `up --check` all come here, and then to `decide`. */
export function judge(given: Case, expectation = expectationOf(given)): Judgement {
  const { change } = expectation;
  const restarts = change
    ? given.restarts.map((each) => ({ ...each, kill: change.killOf(each.kill) }))
    : given.restarts;
  const steps = pointsOf(given.reference).length;
  const inspectAt = (index: number, mayBeOver: boolean) => {
    const restart = restarts[index];
    const run = restart && judgedRunOf(restart);
    return run && inspect(run, restart, expectation, mayBeOver);
  };
  const lenient = restarts.map(({ kill }, index) => inspectAt(index, kill.mayBeOver ?? kill.reached >= steps - 2));

  // A restart near the end makes no later save, but what others have shown to be a gauge is one there too.
  const gauges = lenient.flatMap((each) => each?.answers ?? []).filter(({ yieldsTo }) => yieldsTo?.includes("saves"));
  const shown = new Set(gauges.flatMap(({ is, key }) => (is === "unknown" ? key : [])));
  if (gauges.some(({ is, key }) => is === "different" && shown.has(key))) {
    const traits = new Map(expectation.traits);
    for (const [key, trait] of traits) if (shown.has(key)) traits.set(key, { ...trait, leftOut: "bookkeeping" });
    return judge(given, { ...expectation, traits });
  }

  // One line short of the end, a run may be over only if it saves each step before it tells of it.
  const leads = restarts.flatMap(({ kill }, index) =>
    kill.save && lenient[index]?.resumed ? [leadOf(kill, lenient[index])] : [],
  );
  const tellsFirst = leads.length > 0 && leads.every((lead) => lead <= 0);
  const alone = restarts.map(({ kill }, index) => {
    const isDoubtful = tellsFirst && kill.reached === steps - 2 && !kill.mayBeOver && lenient[index]?.pickUp === steps;
    return isDoubtful ? inspectAt(index, false) : lenient[index];
  });

  const tried = restarts.map(({ kill }, index) => ({ ...alone[index], kill }));
  const lost = lostWorkOf(tried, expectation);
  const inspections = alone.map(
    (inspection, index) => inspection && { ...inspection, problem: lost[index] ?? inspection.problem },
  );
  const judged = inspections.filter((inspection) => inspection !== undefined);
  const sound = judged.filter(({ problem }) => !problem);
  const proof = proofOf(sound, expectation);
  const unproven = proof.restarts > 0 ? undefined : whyUnproven(sound, expectation);
  return { expectation, inspections, proof, unproven, uncompared: uncomparedIn(judged, expectation) };
}

const leadOf = ({ reached }: Kill, { pickUp = 0 }: Inspection) => pickUp - reached - 1;

function proofOf(sound: Inspection[], { traits }: Expectation): Proof {
  const sameIn = ({ answers }: Inspection) => answers.filter((answer) => answer.is === "same");
  const proven = sound.filter((each) => each.resumed && sameIn(each).some(({ isLearned }) => isLearned));
  const same = proven.flatMap(sameIn);
  const learned = same.filter(({ isLearned }) => isLearned);
  const pathsOf = (source: string) => learned.flatMap((answer) => (answer.source === source && answer.path) || []);
  const stepsByKey = [...groupBy(learned, ({ key }) => key)].filter(([key]) => key);
  const probed = same.filter(
    ({ source }) => source === "seam" || source === "live" || source === "resized" || source === "changed",
  );
  return {
    restarts: new Set(proven.map(({ run }) => run)).size,
    series: [...traits].flatMap(([key, { series }]) => (stepsByKey.some(([own]) => own === key) ? series : [])),
    artifacts: [...new Set(pathsOf("artifacts"))],
    saves: [...new Set(pathsOf("saves").map(patternOf))],
    updates: largest(probed.map(({ steps }) => steps?.length ?? 1)),
    steps: largest(stepsByKey.map(([, own]) => new Set(own.flatMap(({ steps = [] }) => steps)).size)),
  };
}

function whyUnproven(sound: Inspection[], { traits, reference }: Expectation): Unproven {
  const steps = pointsOf(reference).length;
  if (steps === 0 && reference.artifacts.size === 0) return { lacks: "steps" };
  if (!sound.some(({ resumed }) => resumed)) return { lacks: steps === 1 ? "a second step" : "a pick-up" };
  const isUnlike = ({ answers }: Inspection) =>
    answers.some((each) => each.is === "unknown" && each.reason === "changed");
  if (sound.some(isUnlike)) return { lacks: "a shared save" };
  const noisy = [...traits.values()].filter(
    ({ noise, moves, leftOut }) => moves && (leftOut ? leftOut === "unsteady" : noise),
  );
  return noisy.length > 0
    ? { lacks: "a quiet value", series: noisy.map(({ series }) => series) }
    : { lacks: "a learned value" };
}

function uncomparedIn(inspections: Inspection[], { reference, invariants }: Expectation): Uncompared | undefined {
  const answers = inspections.flatMap((each) => each.answers);
  // A series that was seen to differ on a first line alone is a mean, and may do so on a last line too.
  const means = new Set(answers.flatMap((answer) => (answer.is === "same" && answer.isMean ? answer.key : [])));
  const stopping = inspections
    .flatMap(({ answers, problem }) => answers.filter(({ source }) => !problem || source === "files"))
    .filter((answer) => answer.is === "unknown")
    .filter(({ stopsPass, reason, key }) => stopsPass && !(reason === "may be a mean" && means.has(key)));
  const [unknown] = groupBy(stopping, ({ reason }) => reason).values();
  if (unknown) return { lacks: "an answer", unknown };

  const settled = answers.filter((each) => each.is !== "unknown" || (each.reason === "ignored" && !each.name));
  const compared = new Set(settled.flatMap(({ source, path }) => (source === "artifacts" ? path : [])));
  const isMissed = ({ written, isShipped, path }: EventOf<"artifact">) => written && !isShipped && !compared.has(path);
  const { path } = [...reference.artifacts.values()].find(isMissed) ?? {};
  return path && !invariants && inspections.some(({ resumed }) => resumed) ? { lacks: "an artifact", path } : undefined;
}
