import { listed } from "../../base/wording.ts";
import type { Inspection } from "../../judge/inspect.ts";
import type { KeptDiffers, SaveDiffers, WeightsDiffer } from "../../judge/problem.ts";
import type { Lost } from "../../judge/state/lost.ts";
import type { Part } from "../../model/parts.ts";
import { counted } from "./verdicts.ts";

export const HEADLINES: Record<Exclude<Part, "other">, string> = {
  weights: "weights were not restored",
  optimizer: "the optimizer was not restored",
  schedule: "the schedule was not restored",
  random: "the random state was not restored",
  data: "the place in the data was not restored",
};

export function headlineOf({ part, keys, how }: Lost): string {
  if (how === "dropped") return "summed gradients were not restored";
  if (how === "of another update") return "the weights are from another update than the rest of the state";
  return part === "other" ? `${listed(keys, 2)} was not restored` : HEADLINES[part];
}

const BATCHES: Partial<Record<Lost["how"], string>> = {
  repeated: "the restart repeats batches that came earlier",
  skipped: "the restart skips batches",
  reordered: "the restart has batches of the undisturbed run, in another order",
};

export function describeLost({ part, keys, how, instead, tensors, rank, host }: Lost): string {
  const title = [part, host && `on ${host}`, rank !== undefined && `on rank ${rank}`].filter(Boolean).join(" ");
  if (part === "data") return `${title}: ${BATCHES[how] ?? "the restart has other batches"}`;
  if (how === "dropped") return `${title}: the gradients that were summed before the save are missing`;
  const subject = `${listed(keys, 4)}${part === "optimizer" && tensors ? ` of ${counted(tensors, "parameter")}` : ""}`;
  const [is, differs] = keys.length > 1 ? ["are", "differ"] : ["is", "differs"];
  if (how === "of another rank") return `${title}: ${subject} ${is} as on ${instead}`;
  if (how === "swapped") return `${title}: ${subject} holds the values of ${instead}`;
  if (how === "retyped")
    return `${title}: ${subject} came back with other types or shapes, or with other parameters frozen`;
  if (how === "of another update") return `${title}: ${subject} ${is} as at another update`;
  if (how === "as at the start") return `${title}: ${subject} ${is} as at the start of training`;
  return `${title}: ${subject} ${how === "empty" ? `${is} empty` : differs} in the restart`;
}

const percent = (share: number) => (share < 1e-6 ? "under 0.0001%" : `${Number((100 * share).toPrecision(2))}%`);

export const describeWeights = ({ keys, after, share }: Omit<WeightsDiffer, "kind" | "subject">): string =>
  `The weights of ${listed(keys, 3)} differ after update ${after}, by up to ${percent(share)}`;

export function describeSave({ path, keys, share, missing }: SaveDiffers): string {
  if (missing.length > 0) return `${path} lacks values that the undisturbed run's has, under ${listed(missing, 4)}`;
  return `${path} differs from the undisturbed run's${keys.length > 0 ? ` in ${listed(keys, 4)}, by up to ${percent(share)}` : ""}`;
}

export function describeKeptFiles({ extra, missing, counts }: KeptDiffers): string {
  if (counts)
    return `The restart ends with ${counts.got} checkpoints, where the undisturbed run keeps ${counts.wanted}`;
  const clauses = [
    extra.length > 0 && `also keeps ${listed(extra, 3)}`,
    missing.length > 0 && `lacks ${listed(missing, 3)}`,
  ];
  return `Beside the undisturbed run, the restart ${clauses.filter(Boolean).join(", and ")}`;
}

/** Only where the evidence is something else. */
export function describeEffect({ answers, problem }: Inspection): string | undefined {
  const [parted] = answers.flatMap((answer) =>
    answer.is === "different" && answer.source === "live" ? answer.problem : [],
  );
  return parted !== problem && parted?.kind === "diverged" && parted.subject === "weights"
    ? describeWeights(parted)
    : undefined;
}
