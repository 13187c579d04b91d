import { join } from "node:path";
import { listed } from "../base/wording.ts";
import { baseName, labelOf, type Point } from "../history/curve.ts";
import type { Reference } from "../judge/restart.ts";
import type { CrashPoint } from "./crash-points.ts";
import { likelyCause } from "./likely-cause.ts";
import { holdsCheckpoint, type Judged } from "./lost-work.ts";
import type { Program } from "./program.ts";
import { saveReplay } from "./replay.ts";
import type { Chart, Finding, PointReport, SweepReport } from "./report.ts";
import type { Group, Restarts } from "./restarts.ts";

export interface Sweep {
  program: Program;
  restarts: Restarts;
  points: CrashPoint[];
  groups: Group[];
  accepted: string[];
  coldSeconds: number;
  evidence: string;
}

const MOST_FILES_SHOWN = 50;
const MOST_CHART_POINTS = 400;

/** Turns a sweep's restarts into findings and a verdict. */
export async function conclude({
  program,
  restarts,
  points,
  groups,
  accepted,
  coldSeconds,
  evidence,
}: Sweep): Promise<Pick<SweepReport, "verdict" | "summary" | "findings" | "points" | "chart">> {
  const [{ reference }, judged] = [restarts, restarts.judge()];
  const findings: Finding[] = [];
  for (const { id, members, witness } of groups) {
    const result = witness && judged.get(witness);
    if (!witness || !result?.problem) continue;
    findings.push({
      id,
      kind: result.problem.kind,
      circumstance: (members[0] as CrashPoint).circumstance,
      crashPoint: witness.description,
      crashPoints: members.length,
      evidence: result.problem.evidence,
      likelyCause: likelyCause(witness, result, reference),
      replay: await saveReplay(
        join(evidence, `finding-${findings.length + 1}`),
        witness,
        result,
        program,
        reference,
        coldSeconds,
      ),
      accepted: accepted.includes(id),
      output: result.outcome.tail,
      chart: chartOf(result, reference),
    });
  }

  const unconfirmed = groups.flatMap(({ witness, members }) => (witness ? [] : members));
  const resumed = [...judged]
    .filter(([point, result]) => hasResumed(point, result, reference))
    .map(([, result]) => result);
  const fresh = findings.filter((finding) => !finding.accepted).length;
  const doubt = fresh > 0 ? undefined : doubtOf(points, resumed, unconfirmed, reference, findings.length > 0);
  const known = findings.length - fresh > 0 ? `, beside ${findings.length - fresh} that the baseline accepts` : "";
  const counts = `${fresh || "No"} finding${fresh === 1 ? "" : "s"} at ${judged.size} crash points${known}.`;
  return {
    verdict: fresh > 0 ? "fail" : doubt ? "inconclusive" : "pass",
    summary: doubt ?? counts,
    findings,
    points: points.map((point) => reportOf(point, judged.get(point), unconfirmed.includes(point))),
    chart: chartOf(
      resumed.find(({ problem, aligned }) => !problem && aligned.size > 1),
      reference,
    ),
  };
}

/** A run that starts over matches too, so only one that went on from its state is evidence. */
function hasResumed({ snapshot }: CrashPoint, { pickUp, outcome }: Judged, { points }: Reference): boolean {
  if (points.length > 1) return Boolean(pickUp);
  return outcome.reads?.some((path) => snapshot.get(path)?.type === "file") ?? false;
}

function doubtOf(
  points: CrashPoint[],
  resumed: Judged[],
  unconfirmed: CrashPoint[],
  reference: Reference,
  hasAccepted: boolean,
): string | undefined {
  if (unconfirmed.length > 0)
    return `${unconfirmed.length} crash points showed a problem that could not be seen again, as when --max-jobs runs out or the program is not deterministic.`;
  if (hasAccepted || resumed.some(({ compared }) => compared > 0)) return undefined;
  if (!points.some(({ snapshot }) => snapshot.size > 0))
    return "The program wrote no checkpoint. Check that it saves into the folder, and often enough for this short run.";
  if (reference.points.length === 0 && Object.keys(reference.artifacts).length === 0) {
    return 'There is nothing to compare. Print lines such as "step=12 loss=0.31", describe yours with --metrics, or name a final file with --artifact.';
  }
  if (reference.metrics.length === 0 && Object.keys(reference.artifacts).length === 0)
    return "No metric is left to compare. Seed the program, so that two undisturbed runs agree.";
  if (reference.points.length === 1)
    return "Only one step was printed, so where restarts pick up cannot be seen. Print a line for each step.";
  if (reference.points.length > 0 && !points.some((point) => holdsCheckpoint(point) && !point.isFinished))
    return "No checkpoint was written before the end. Have the program save more often.";
  return "No restart went on from a checkpoint with steps left to compare. Raise the budget, or give --resume if the program needs a flag.";
}

function reportOf(
  { description, circumstance, snapshot }: CrashPoint,
  judged: Judged | undefined,
  isUnconfirmed: boolean,
): PointReport {
  const files = [...snapshot].slice(-MOST_FILES_SHOWN).map(([path, entry]) => {
    return entry.type === "file"
      ? { path, size: entry.size }
      : { path: entry.type === "link" ? `${path} -> ${entry.target}` : `${path}/` };
  });
  const result = !judged ? "not run" : isUnconfirmed ? "not confirmed" : (judged.problem?.kind ?? "sound");
  return { description, circumstance, result, evidence: judged?.problem?.evidence, files };
}

function chartOf(judged: Judged | undefined, { points, metrics, dialect }: Reference): Chart | undefined {
  const metric = judged?.problem?.metric ?? metrics.find((name) => /loss/i.test(name)) ?? metrics[0];
  if (!judged || !metric || judged.aligned.size === 0) return undefined;
  const stride = Math.ceil(points.length / MOST_CHART_POINTS);
  const line = (entries: Iterable<[number, Point]>) =>
    [...entries].flatMap(([index, { values }]): [number, number][] => {
      const value = (values[metric] ?? []).reduce((least, each) => Math.min(least, each), Infinity);
      return index % stride === 0 && Number.isFinite(value)
        ? [[dialect.axis === "epoch and step" ? index + 1 : (points[index]?.position ?? 0), value]]
        : [];
    });
  return { metric, reference: line(points.entries()), resumed: line(judged.aligned) };
}

export function describeReference({ points, dialect, metrics, artifacts }: Reference): string {
  const [first, last] = [points[0], points.at(-1)];
  const compared = [...new Set(metrics.map(baseName)), ...Object.keys(artifacts)];
  const steps =
    first && last
      ? `${labelOf(first.position, dialect)} to ${labelOf(last.position, dialect)}, from ${dialect.formats.join(" and ")}`
      : "no steps";
  return `${steps}; comparing ${listed(compared, 8) || "nothing"}`;
}
