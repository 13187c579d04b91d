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

/** What a changed command kept from being compared. */
export function describeChange({ expectation: { change }, inspections }: Judgement): string[] {
  const resumed = inspections.filter((each) => each?.resumed);
  const unlike = resumed.filter((each) => change && (each?.pickUp ?? 0) > change.alikeUntil);
  if (!change || unlike.length === 0) return [];
  const which = unlike.length < resumed.length ? "Some restarts began from a save" : "Every restart began from a save";
  const steps = change.countsAlike
    ? ""
    : " A step is another amount of work under the new command, so their number was not compared.";
  return [
    `${which} that the two commands do not reach alike. Those were checked for what they loaded and for the new settings, and not for what they went on to learn, beyond the values that both commands agree on.${steps}`,
  ];
}
