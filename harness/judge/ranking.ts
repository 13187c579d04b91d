// The one table that ranks the sources of evidence. docs/judging.md explains it.
import type { Answered, Resume, Source, SourceName } from "./evidence/answer.ts";
import { compareArtifacts } from "./evidence/artifacts.ts";
import { compareChanged } from "./evidence/changed.ts";
import { compareFiles } from "./evidence/files.ts";
import { compareKept } from "./evidence/kept.ts";
import { compareLive } from "./evidence/live.ts";
import { comparePrinted } from "./evidence/printed.ts";
import { compareResized } from "./evidence/resized.ts";
import { compareSaves } from "./evidence/saves.ts";
import { compareSeam } from "./evidence/seam.ts";
import { compareSteps } from "./evidence/steps.ts";

const CAME_BACK = 1;
const TRAINS_ALIKE = 2;
const PRINTS_THE_SAME = 3;

interface Row {
  compare: Source;
  /** A lower number outranks a higher. */
  question: number;
  /** One fault shows in several sources, and is told by the one with the lowest number. With none, it is a fault of its own. */
  told?: number;
}

/** They are asked in this order. Saves come after what is printed, which shows what kind of value a logged key is. */
const SOURCES: Record<SourceName, Row> = {
  steps: { compare: compareSteps, question: CAME_BACK, told: 1 },
  seam: { compare: compareSeam, question: CAME_BACK, told: 6 },
  resized: { compare: compareResized, question: CAME_BACK, told: 2 },
  changed: { compare: compareChanged, question: CAME_BACK, told: 2 },
  live: { compare: compareLive, question: TRAINS_ALIKE, told: 4 },
  printed: { compare: comparePrinted, question: PRINTS_THE_SAME, told: 2 },
  artifacts: { compare: compareArtifacts, question: TRAINS_ALIKE, told: 3 },
  saves: { compare: compareSaves, question: TRAINS_ALIKE, told: 5 },
  kept: { compare: compareKept, question: TRAINS_ALIKE },
  files: { compare: compareFiles, question: PRINTS_THE_SAME },
};

export const toldAs = ({ source }: Answered): number | undefined => SOURCES[source].told;

/** Asks each source in turn, and lets the stronger answers overrule the weaker. */
export function askSources(resume: Resume): Answered[] {
  let answers: Answered[] = [];
  for (const [source, { compare }] of Object.entries(SOURCES) as [SourceName, Row][]) {
    // After a loss that the user allows, the values that follow are bound to differ.
    const isAllowed = answers.some((answer) => answer.is === "unknown" && answer.reason === "allowed");
    const own = compare(isAllowed ? { ...resume, apart: "allowed" } : resume, answers);
    answers = ranked([...answers, ...own.map((answer) => ({ ...answer, source }))]);
  }
  return answers;
}

function ranked(answers: Answered[]): Answered[] {
  const isSure = (source: SourceName) => {
    const own = answers.filter((answer) => answer.source === source);
    return own.some((each) => each.is === "same" && each.isExact) && !own.some(({ is }) => is === "different");
  };
  const sure = new Set((Object.keys(SOURCES) as SourceName[]).filter(isSure));
  // Weights that drift for no reason that the seam shows may be noisy, and all that follows from them would be too.
  const drifts = answers.some(
    ({ source, is, isUnmeasured }) => source === "live" && is !== "different" && isUnmeasured,
  );
  return answers.map((answer) => {
    const { source, series, key, path, name, isUnmeasured, yieldsTo = [] } = answer;
    const overruled = { source, series, key, path, name, isUnmeasured, yieldsTo, is: "unknown" } as const;
    const outranking = yieldsTo.filter((other) => SOURCES[other].question < SOURCES[source].question);
    if (outranking.some((other) => sure.has(other))) return { ...overruled, reason: "bookkeeping" };
    return drifts && isUnmeasured && answer.is === "different" ? { ...overruled, reason: "may be noise" } : answer;
  });
}
