import { listed } from "../../base/wording.ts";
import { UPDATES } from "../../history/reader/reading.ts";
import type { Judgement } from "../../judge/judge.ts";
import { namesOf } from "./places.ts";

/** What a change in the number of ranks kept from being compared. */
export function describeResizing({ expectation, inspections }: Judgement): string[] {
  const { invariants, traits } = expectation;
  if (!invariants) return [];
  const { slackOfWeights, hasSameSteps, isProbed } = invariants;
  const metrics = [...traits].filter(([, { leftOut, series }]) => leftOut === "size" && series.source !== UPDATES);
  const bySize = inspections.map((each) => each?.answers.filter(({ source }) => source === "resized") ?? []);
  const hasFollowedSamples = bySize.some(
    (own) => own.length > 0 && !own.some((answer) => answer.is === "unknown" && answer.reason === "size"),
  );
  const unlike = [
    ...namesOf(metrics.map(([, { series }]) => series)),
    ...(hasSameSteps ? [] : ["the number of steps"]),
    ...(isProbed && slackOfWeights === undefined ? ["the weights after the first update"] : []),
  ];
  const notes = [
    unlike.length > 0 &&
      `Not compared, because undisturbed runs of the two sizes differ in them: ${listed(unlike, 12)}. Seed the program and keep the global batch the same to compare more.`,
    !isProbed &&
      "Weights, optimizer state and samples were not compared across sizes: that needs the probe, which follows PyTorch and JAX programs.",
    isProbed &&
      !hasFollowedSamples &&
      "Repeated or skipped samples were not looked for: runs of the two sizes never had the same ones. Turn off random augmentation, and run to the end of an epoch.",
    "Later saves and artifacts are judged only without --resume-ranks.",
  ];
  return notes.filter((note) => note !== false);
}
