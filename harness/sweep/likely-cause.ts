import { baseName } from "../history/curve.ts";
import type { Reference } from "../judge/restart.ts";
import type { CrashPoint } from "./crash-points.ts";
import type { Judged } from "./lost-work.ts";

/** A guess, given only where the evidence points to one. */
export function likelyCause(point: CrashPoint, judged: Judged, reference: Reference): string | undefined {
  const kind = judged.problem?.kind;
  switch (point.circumstance) {
    case "a lagging sync":
      return "Files reach S3 one by one, in any order. Check that a checkpoint is complete before loading it, and keep an older one to fall back on.";
    case "a second kill":
      return "The first resume is right and the second is not: something that is saved counts from the last restart, such as the position in the data.";
    case "SIGTERM":
      return kind === "lost-work"
        ? "No save runs on SIGTERM. A launcher or shell may not pass the signal on, and SageMaker's toolkit does not."
        : "The save on SIGTERM can run in the middle of a step.";
    case "a kill during a save":
      if (kind === "restart-failed")
        return "An unfinished checkpoint is taken for a finished one. Write under a temporary name and rename it, or fall back to an older one.";
      if (kind === "lost-work") return "The last good checkpoint is overwritten or deleted before the new one is safe.";
      return "The restart loads parts of two saves, or only some of one. Publish all of a checkpoint with one rename.";
  }
  if (kind === "lost-work") {
    return judged.pickUp === 0
      ? "The restart does not find the checkpoint. If the program needs a flag to resume, give --resume."
      : "An older checkpoint is taken for the newest, or the newest is deleted. Are their numbers sorted as text?";
  }
  if (kind === "wrong-steps")
    return "The step count or the stopping rule is not restored: a limit may be counted again from the restart.";
  return kind === "diverged" ? causeOfDivergence(judged, reference) : undefined;
}

function causeOfDivergence({ problem, aligned, pickUp = 0 }: Judged, { points }: Reference): string | undefined {
  if (!problem?.metric || problem.differsAt === undefined) return undefined;
  const first = aligned.get(problem.differsAt)?.values ?? {};
  const rate = Object.keys(first).find(
    (name) =>
      /^(lr|learning.rate)$/i.test(baseName(name)) &&
      first[name]?.[0] !== points[problem.differsAt ?? 0]?.values[name]?.[0],
  );
  if (rate) return "The learning rate restarted: the schedule's state is not restored.";
  if (/^(val|eval|test)/i.test(problem.metric))
    return "Training agrees and evaluation does not: averaged weights or a best score may not be restored.";
  if (problem.differsAt === pickUp)
    return "The very first step differs: the position in the data, the random state or the weights are not restored.";
  if (problem.differsAt === pickUp + 1)
    return `${problem.metric} agrees for one step and then drifts: the optimizer's state is not restored.`;
}
