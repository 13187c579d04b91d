import { stripVTControlCharacters } from "node:util";
import type { EventOf, Footprint, History, HistoryEvent } from "./events.ts";
import { type Inside, insideOf } from "./inside.ts";
import { type Curve, readCurve } from "./reader/curve.ts";
import type { Dialect } from "./reader/dialect.ts";
import { type Placed, readingsOf } from "./reader/readings.ts";
import type { SlurmDeed } from "./slurm-deeds.ts";

/** What the judge needs of one attempt of a history. */
export interface Trace {
  /** The history's file. */
  path: string;
  /** One for each source of the dialect, in its order. */
  curves: Curve[];
  /** The worst exit code of a host, or minus the number of a fatal signal. */
  code: number;
  cutOff?: EventOf<"cut-off">["because"];
  /** A fault ended it, so its end says nothing. */
  wasKilled?: boolean;
  /** It was stopped once it had joined another restart, and all but its footprint is that one's. */
  hasJoined?: boolean;
  /** The end of its output. */
  tail: string[];
  /** The line of the exception that ended it, if it printed one. */
  exception?: string;
  artifacts: Map<string, EventOf<"artifact">>;
  /** The restored metric files that it left with fewer rows. */
  rowsGone: EventOf<"rows-gone">[];
  /** The files that it wrote, and that could not be compared in any way. */
  unread: EventOf<"file-unread">[];
  /** The restored files that it read, if that is known. */
  read?: string[];
  writes?: number;
  sought?: string[];
  footprint?: Footprint;
  /** What it tried to reach, where a sweep kept it from the network. */
  unreached?: string[];
  slurm: SlurmDeed[];
  warned?: EventOf<"warned">;
  killedRank?: number;
  refusedByMount: EventOf<"mount-refused">[];
  slowed: boolean;
  inside: Inside;
}

/** Its steps, as its first source tells of them. */
export const pointsOf = (trace: Trace): Curve["points"] => trace.curves[0]?.points ?? [];

export const hasSteps = (trace: Trace): boolean => pointsOf(trace).length > 0;

const TAIL_LINES = 40;
/** A launcher's closing report can be far longer than the tail. */
const LINES_SEARCHED = 400;

export function traceOf(history: History, dialect: Dialect, attempt = 1, readings = readingsOf(history)): Trace {
  const events = history.events.filter((event) => "attempt" in event && event.attempt === attempt);
  const of = <Type extends HistoryEvent["type"]>(type: Type) =>
    events.filter((event): event is EventOf<Type> => event.type === type);
  const own: Placed[] = readings.filter((reading) => reading.attempt === attempt);
  const lines = of("output")
    .slice(-LINES_SEARCHED)
    .map(({ line }) => stripVTControlCharacters(line.slice(0, 2000)).slice(0, 400))
    .filter((line) => line.trim());
  const [used] = of("files-used");
  return {
    path: history.path,
    curves: dialect.map((source) => readCurve(own, source)),
    code: of("host-exited").find(({ code }) => code !== 0)?.code ?? 0,
    cutOff: of("cut-off")[0]?.because,
    tail: lines.slice(-TAIL_LINES),
    exception: lines.map((line) => line.trim()).findLast(isExceptionLine),
    artifacts: new Map(of("artifact").map((artifact) => [artifact.path, artifact])),
    rowsGone: of("rows-gone"),
    unread: of("file-unread"),
    read: used?.read,
    writes: used?.writes,
    sought: used?.sought,
    footprint: used?.footprint,
    unreached: of("unreached")[0]?.hosts,
    slurm: of("slurm").map(({ deed }) => deed),
    warned: of("warned")[0],
    killedRank: of("rank-killed")[0]?.rank,
    refusedByMount: of("mount-refused"),
    slowed: of("attempt-started")[0]?.slowed ?? false,
    inside: insideOf(events),
  };
}

/** The program's own, and not the one with which torchrun reports it. */
const isExceptionLine = (line: string): boolean =>
  /^(\[rank\d+\]: )?[\w.]*(Error|Exception)\b/.test(line) && !line.includes("ChildFailedError");
