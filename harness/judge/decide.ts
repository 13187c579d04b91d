// The one rule for a verdict, and what a baseline accepts.
import { patternOf } from "../base/names.ts";
import { type Accepted, type Baseline, entryOf, type Loss } from "../model/baseline.ts";
import { type Circumstance, findingId } from "../model/findings.ts";
import type { Part } from "../model/parts.ts";
import type { Answered } from "./evidence/answer.ts";
import type { Inspection } from "./inspect.ts";
import type { Judgement, Uncompared, Unproven } from "./judge.ts";
import type { Problem } from "./problem.ts";
import { toldAs } from "./ranking.ts";
import { bearsOnSteps, type Lost } from "./state/lost.ts";

/** One restart's problem, with as much of its inspection as a verdict needs. */
export interface Shown {
  problem: Problem;
  inspection: Pick<Inspection, "lost" | "resumed" | "answers">;
  circumstance: Circumstance;
}

export interface Occurrence extends Shown {
  inspection: Inspection;
}

/** What a baseline says of one finding. */
export interface Acceptance {
  /** What it would have to list. */
  entry: Loss;
  isAccepted: boolean;
  reason?: string;
  /** It lists the finding's id, in an older form that names no parts. */
  isOutdated: boolean;
}

export interface Decision<Doubt> {
  outcome: "pass" | "fail" | "inconclusive";
  /** The one thing to add, if it is inconclusive. */
  doubt?: Doubt | Unproven | Uncompared;
  /** One for each finding. */
  acceptances: Acceptance[];
  /** The baseline's entries that no finding needed. */
  unused: Accepted[];
}

export interface Results<Doubt> {
  /** Each confirmed finding, as the restarts that show it. */
  findings: Shown[][];
  judgements: Pick<Judgement, "unproven" | "uncompared">[];
  /** What kept the runs from being a fair test, and then what was left untried. */
  spoiled?: Doubt;
  untried?: Doubt;
  baseline: Baseline;
}

/**
 * A fail takes one finding. A pass takes a restart that went on in mid-run, a learned value that then agreed, and
 * nothing left out that was asked for.
 */
export function decide<Doubt>({ findings, judgements, spoiled, untried, baseline }: Results<Doubt>): Decision<Doubt> {
  const acceptances = findings.map((occurrences) => acceptanceOf(occurrences, baseline));
  const losses = findings.flat().map(lossOf);
  const occurs = (entry: Accepted) =>
    losses.some(
      ({ id, parts }) => isListedAs(id, entry, baseline) && (entry.parts ?? []).every((part) => parts.includes(part)),
    );
  const unused = baseline.accepted.filter((entry) => !occurs(entry));
  if (acceptances.some(({ isAccepted }) => !isAccepted)) return { outcome: "fail", acceptances, unused };

  // A loss that every restart has leaves none that is sound. They were compared all the same, and lack nothing else.
  const wasCompared = findings.flat().some(({ inspection: { resumed, answers }, circumstance }) => {
    const isLearned = (each: Answered) =>
      each.is === "same" ? each.isLearned : each.is === "different" && toldAs(each);
    return resumed && circumstance === "any kill" && answers.some(isLearned);
  });
  const unproven = wasCompared || judgements.some((each) => !each.unproven) ? undefined : judgements[0]?.unproven;
  const uncompared = judgements.find((each) => each.uncompared)?.uncompared;
  const doubt =
    spoiled ?? uncompared ?? (unproven?.lacks === "a pick-up" ? (untried ?? unproven) : (unproven ?? untried));
  return { outcome: doubt ? "inconclusive" : "pass", doubt, acceptances, unused };
}

/** What the restart lacked, if that is certain or can explain the problem. */
export function lostBehind({ problem, inspection }: Pick<Shown, "problem" | "inspection">): Lost[] {
  const { lost } = inspection;
  const standsAlone = problem.kind === "lost-log" || (problem.kind === "diverged" && problem.subject === "kept");
  if (standsAlone) return [];
  const explains = problem.kind === "diverged" || (problem.kind === "wrong-steps" && lost[0] && bearsOnSteps(lost[0]));
  return explains ? lost : lost.filter(({ isCertain }) => isCertain);
}

const AS_UNTRAINED = "a value as at the start of training";

function lossOf(occurrence: Shown): Loss {
  const { problem, circumstance } = occurrence;
  const lost = lostBehind(occurrence);
  const parts = [...new Set(lost.map(({ part }) => part))];
  // Where no part is known, or only that it is none of the usual ones, a loss is known by where it shows.
  const names = lost.length > 0 ? lost.flatMap(({ part, keys }) => (part === "other" ? keys : [])) : namesIn(problem);
  return { id: findingId(problem.kind, circumstance), parts, names };
}

function namesIn(problem: Problem): string[] {
  if (problem.kind === "lost-log") return [patternOf(problem.file)];
  if (problem.kind !== "diverged") return [];
  if (problem.subject === "metric") return [problem.series.name, ...(problem.isAsUntrained ? [AS_UNTRAINED] : [])];
  if (problem.subject === "settings") return problem.keys;
  return ["path" in problem ? patternOf(problem.path) : problem.subject];
}

/** In version 1, a kind that any kill brings about stood for that kind in every circumstance. */
const isListedAs = (id: string, entry: Accepted, { version }: Baseline) =>
  entry.id === id || (version === 1 && entry.id === id.replace(/ after .*/, " after any kill"));

function acceptanceOf(occurrences: Shown[], baseline: Baseline): Acceptance {
  const losses = occurrences.map(lossOf);
  const entryFor = ({ id, parts, names }: Loss) =>
    baseline.accepted.find((entry) => {
      // What any kill brings about also shows at the rarer moments, so one entry serves the whole finding.
      if (![id, losses[0]?.id ?? id].some((each) => isListedAs(each, entry, baseline))) return false;
      if (!entry.parts) return parts.every((part) => !LOADED.includes(part)) && !names.includes(AS_UNTRAINED);
      return parts.every((part) => entry.parts?.includes(part)) && names.every((name) => entry.names?.includes(name));
    });
  const entries = losses.map(entryFor);
  const isAccepted = entries.every(Boolean);
  const isOutdated = baseline.accepted.some(
    (entry) => !entry.parts && losses.some(({ id }) => isListedAs(id, entry, baseline)),
  );
  return {
    entry: entryOf(losses),
    isAccepted,
    reason: isAccepted ? entries[0]?.reason : undefined,
    isOutdated: isOutdated && !isAccepted,
  };
}

const LOADED: Part[] = ["weights", "optimizer", "schedule"];
