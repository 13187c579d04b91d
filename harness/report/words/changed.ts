import type { Judgement } from "../../judge/judge.ts";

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
