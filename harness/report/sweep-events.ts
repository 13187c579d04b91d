import { formatSeconds } from "../base/wording.ts";
import { findingId } from "../model/findings.ts";
import type { SweepEvent } from "../sweep/outcome.ts";
import { describeKilled } from "./words/places.ts";
import { describeProblem } from "./words/problems.ts";
import { describeKept, describeProtection } from "./words/protection.ts";
import { describeSteps } from "./words/verdicts.ts";

/** The lines that tell of a sweep's progress. */
export function describeEvent(event: Exclude<SweepEvent, { is: "progress" }>): string[] {
  switch (event.is) {
    case "recording":
      return ["Running the program twice undisturbed"];
    case "unprotected":
      return [describeProtection(event.protection)];
    case "kept":
      return [describeKept(event.kept)];
    case "packed":
      return event.message.split("\n");
    case "remote": {
      const cost = `about ${event.hours.toFixed(1)} instance-hours, and ${event.mostHours.toFixed(1)} if all hang`;
      return [
        `Up to ${event.jobs} jobs on ${event.instanceType}${event.isLocalCloud ? " in the local cloud" : ""}: ${cost}`,
      ];
    }
    case "recognised":
      return [`Recognised ${describeSteps(event.dialect, event.reference)}`];
    case "planned": {
      const { states, restarts, jobs, seconds, isLong } = event;
      const plan = `${states} crash ${states === 1 ? "point" : "points"}. Restarting from about ${restarts}, ${jobs} at a time, will take about ${formatSeconds(seconds)}`;
      const advice = "To shorten it: run fewer steps or a smaller model, or use --max-seconds, --max-points or --shard";
      return isLong ? [plan, advice] : [plan];
    }
    case "suspected":
      return [
        `Not yet confirmed: ${event.problem.kind}, killed ${describeKilled(event.killed)}. ${describeProblem(event.problem)}`,
      ];
    case "confirming":
      return [`Confirming ${findingId(event.kind, event.circumstance)}, cold and alone`];
    case "diagnosing":
      return [`Stepping through the program for the cause of ${findingId(event.kind, event.circumstance)}`];
  }
}
