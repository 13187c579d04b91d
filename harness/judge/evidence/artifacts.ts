import type { Trace } from "../../history/trace.ts";
import type { Kill } from "../case.ts";
import type { Expectation } from "../expectation.ts";
import type { ArtifactDiffers } from "../problem.ts";

export interface ArtifactOutcome {
  problem?: ArtifactDiffers;
  /** Those that the restart wrote itself, and that match. */
  same: string[];
}

/** `isSameRun` is false for a restart that need not share the reference's random numbers. */
export function compareArtifacts(
  run: Trace,
  kill: Kill,
  isSameRun: boolean,
  expectation: Expectation,
): ArtifactOutcome {
  const { reference, second, unsteadyArtifacts } = expectation;
  const same: string[] = [];
  for (const [path, wanted] of reference.artifacts) {
    if (!wanted.written) continue;
    const got = run.artifacts.get(path);
    const wrong = (how: ArtifactDiffers["how"]): ArtifactOutcome => {
      return { same, problem: { kind: "diverged", subject: "artifact", path, how } };
    };
    // A file outside the checkpoint that was finished before the kill need not be written again.
    const isOwed = !kill.isCleanUp && (wanted.inState || wanted.at >= kill.at);
    const isLeftOver = got && !got.written && !got.inState;
    if (!got || isLeftOver) {
      if (isOwed) return wrong(got ? "stale" : "missing");
      continue;
    }
    const isSeeded = second?.artifacts.get(path)?.digest === wanted.digest;
    if (unsteadyArtifacts.has(path) || !(isSameRun || isSeeded)) continue;
    if (got.digest !== wanted.digest) return wrong(got.written ? "differs" : "stale");
    if (got.written) same.push(path);
  }
  return { same };
}
