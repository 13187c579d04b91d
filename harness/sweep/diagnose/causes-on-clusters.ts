import { constants } from "node:os";
import { basename } from "node:path";
import { pointsOf } from "../../history/trace.ts";
import { savedSettingsKeptBy } from "../../judge/changed/settings.ts";
import { isUnder } from "../media/listing.ts";
import { sizeOf } from "../media/state.ts";
import type { Action } from "../plan/crash-point.ts";
import type { Cause, Evidence } from "./cause.ts";
import { causeInSave } from "./causes-in-saves.ts";

/** A program may get over a refusal, so the restart's error must be that one, or name its file. */
export function refusalIn({ problem, inspection: { run }, options: { storage } }: Evidence): Cause | undefined {
  const output = [run.exception, ...run.tail.slice(-10)].join("\n");
  const numberOf = (error: string) => constants.errno[error as keyof typeof constants.errno];
  const isError = (error: string) =>
    new RegExp(`\\b((errno|os error) ${numberOf(error)}|${error})\\b`, "i").test(output);
  const refusal = run.refusedByMount.findLast(({ error, path }) => isError(error) || output.includes(basename(path)));
  if (problem.kind !== "restart-failed" || !storage || !refusal) return undefined;
  return { is: "refused by the mount", storage, call: refusal.call, path: refusal.path };
}

/** A run that ends where the old command did may have taken its limit from the save. */
export function overriddenIn({
  problem,
  inspection: { run },
  expectation: { change, reference },
}: Evidence): Cause | undefined {
  if (problem.kind === "diverged" && problem.subject === "settings")
    return { is: "overridden by the save", keys: problem.keys };
  const endsAsBefore =
    change &&
    problem.kind === "wrong-steps" &&
    pointsOf(run).at(-1)?.position === pointsOf(change.before).at(-1)?.position;
  const keys = endsAsBefore ? savedSettingsKeptBy(run, change.before, reference) : [];
  return keys.length > 0 ? { is: "overridden by the save", keys } : undefined;
}

export function causeOnFullDisk(evidence: Evidence): Cause | undefined {
  const { point, points, problem } = evidence;
  const { moment, between: [before] = [] } = point;
  if (moment.is !== "disk full") return undefined;
  // Clearing away the file that failed is right. Putting it in place is not, nor is deleting an older one.
  const isAtFault = (action: Action) =>
    action.did === "renaming"
      ? isUnder(moment.path, action.from)
      : action.did === "deleting" && problem.kind === "lost-work" && points[before ?? -1]?.state.has(action.path);
  const next = moment.afterwards.find(isAtFault);
  return next ? { is: "goes on after a failed write", path: moment.path, next } : causeInSave(evidence);
}

export function causeOfDamage({ point: { moment }, problem }: Evidence): Cause | undefined {
  if (moment.is !== "damaged") return undefined;
  const does =
    problem.kind === "restart-failed"
      ? "fails"
      : problem.kind === "diverged"
        ? "trains on"
        : problem.kind === "lost-work" && problem.startedOver && "starts over";
  return does ? { is: "no fall-back", path: moment.path, how: moment.how, does } : undefined;
}

export function causeAfterDeath(evidence: Evidence): Cause | undefined {
  const { point, problem, points, options } = evidence;
  const { moment, between } = point;
  if (moment.is !== "rank killed") return undefined;
  if (moment.sequel === "went on waiting") return { is: "waits for a dead rank", rank: moment.rank };
  if (moment.sequel)
    return problem.kind === "lost-work" && options.resume ? { is: "started anew without resuming" } : undefined;
  const seen = causeInSave(evidence);
  if (seen?.is !== "unfinished save" && seen?.is !== "pointer first" && seen?.is !== "two saves") return seen;
  const whole = points[between?.[1] ?? -1]?.state ?? point.state;
  const missing = [...whole.keys()].find((path) => sizeOf(whole.get(path)) > 0 && !point.state.has(path));
  return missing && seen.is !== "two saves" ? { is: "a save without a rank", rank: moment.rank, missing } : seen;
}
