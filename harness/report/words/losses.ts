// What a restart lacked and why, under the program's own names.
import { groupBy } from "../../base/group-by.ts";
import { asText, listed } from "../../base/wording.ts";
import type { Difference } from "../../sweep/diagnose/differences.ts";
import type { Held } from "../../sweep/diagnose/in-saves.ts";
import type { Loss } from "../../sweep/diagnose/losses.ts";
import { type Site, shownName } from "../../sweep/diagnose/notes.ts";
import { type Scene, savesInBackground } from "../../sweep/diagnose/scene.ts";
import type { FoundFault } from "../../sweep/outcome.ts";
import type { Finding } from "../sweep-report.ts";
import { describeCause } from "./causes.ts";
import { describeEffect, describeLost, HEADLINES, headlineOf } from "./state.ts";
import { counted } from "./verdicts.ts";

const MOST_KEYS = 50;

export function describeDiagnosis({
  diagnosis,
  problem,
  inspection,
}: FoundFault): Pick<Finding, "state" | "lost" | "likelyCause"> {
  const { losses, lost, cause, scene } = diagnosis;
  const state = [
    ...losses.map((loss) => ({ part: loss.part, keys: keysOf(loss) })),
    ...lost.map(({ part, keys }) => ({ part, keys })),
  ];
  const headlines = [...new Set([...losses.map(headlineOfLoss), ...lost.map(headlineOf)])];
  const causes = [
    ...losses.flatMap((loss) => describeWhy(loss, scene) ?? []),
    ...lost.flatMap(({ how, keys }) =>
      how === "of another update" && savesInBackground(scene)
        ? `${listed(keys, 3)} is saved at another moment: a thread writes it while training goes on.`
        : [],
    ),
    ...(cause ? [describeCause(cause)] : []),
  ];
  const lines = (texts: string[]) => texts.map(asText).join("\n");
  return {
    state,
    lost:
      headlines[0] === undefined
        ? undefined
        : {
            headline:
              headlines.length > 1
                ? `${headlines[0]}, and ${counted(state.length - 1, "more thing")} lost`
                : headlines[0],
            details: lines([...losses.map(describeLoss), ...lost.map(describeLost)]),
            effect: describeEffect(inspection),
            offer: problem.kind === "diverged" ? offerToAllow(diagnosis, state) : undefined,
          },
    likelyCause: causes.length > 0 ? lines(causes) : undefined,
  };
}

/** Ranks that share a generator draw the same dropout, which is worse than another seed. */
function offerToAllow(
  { isComplete, losses, lost }: FoundFault["diagnosis"],
  state: Finding["state"],
): string | undefined {
  const parts = [...new Set(state.map(({ part }) => part))];
  const isShared =
    losses.some(({ why }) => why?.is === "another rank") || lost.some(({ how }) => how === "of another rank");
  return isComplete && !isShared && parts.every((part) => part === "random" || part === "data")
    ? `A restart showed that nothing else was lost. To accept this and judge the rest, give --allow ${parts.join()}.`
    : undefined;
}

function headlineOfLoss(loss: Loss): string {
  const kinds = new Set(loss.differences.map(({ place }) => place.kind));
  if (kinds.has("mode")) return "train or eval mode was not restored";
  if (kinds.has("trains")) return "other parameters train";
  const isSome = loss.part === "weights" && !kinds.has("parameter");
  if (kinds.has("strays")) return "the optimizer trains tensors that the model no longer has";
  if (loss.why?.is === "off by one") return `${nameOf(loss.name)} is off by one`;
  if (loss.why?.is === "kept too long") return `${nameOf(loss.name)} is never set back`;
  const keys = keysOf(loss);
  return isSome || loss.part === "other"
    ? `${listed(keys, 2)} ${keys.length > 1 ? "were" : "was"} not restored`
    : HEADLINES[loss.part];
}

/** An optimizer's tensors go by their kind, since it has one of each for every parameter. */
function keyOf({ place }: Difference): string {
  if (place.kind === "strays") return shownName(place.owner ?? place.name);
  const isPerParameter = place.kind === "optimizer state" && place.owner;
  return shownName(isPerParameter ? `${place.owner}.${place.path.at(-1)?.key}` : place.name);
}

function keysOf({ name, differences, isWhole }: Loss): string[] {
  const keys = [...new Set(differences.map(keyOf))];
  const isOneThing =
    keys.length === 0 || (isWhole && keys.length > 4 && differences[0]?.place.kind !== "optimizer state");
  return isOneThing ? [shownName(name)] : keys.slice(0, MOST_KEYS);
}

const GLOBAL_GENERATORS: Record<string, string> = {
  "<torch>": "PyTorch's generator",
  "<torch.cuda>": "PyTorch's CUDA generator",
  "<random>": "Python's generator",
  "<numpy.random>": "NumPy's generator",
};

/** Accelerate wraps a loader, and the user knows only the wrapper. */
export const nameOf = (name: string): string =>
  GLOBAL_GENERATORS[name] ?? shownName(name).replace(/\.base_dataloader$/, "");

/** The things that it is made of, and whether those are several. */
function subjectOf(loss: Loss): [subject: string, isPlural: boolean] {
  const { differences, name } = loss;
  const moments = differences.filter(({ place }) => place.kind === "optimizer state" && place.owner);
  if (moments.length > 0) {
    const byKey = groupBy(moments, ({ place }) => String(place.path.at(-1)?.key));
    const count = Math.max(...[...byKey.values()].map(({ length }) => length));
    return [
      `${listed([...byKey.keys()].sort(), 4)} of ${counted(count, "parameter")} in ${nameOf(name)}`,
      byKey.size > 1,
    ];
  }
  if (loss.isWhole && differences.length > 4) return [`${differences.length} values of ${nameOf(name)}`, true];
  const names = differences.map(({ place }) => nameOf(place.name));
  return [listed(names.length > 0 ? names : [nameOf(name)], 3), names.length > 1];
}

function describeLoss(loss: Loss): string {
  const { part, rank, differences, why, joined } = loss;
  const title = `${part}${rank === undefined ? "" : ` on rank ${rank}`}`;
  const [subject, isPlural] = subjectOf(loss);
  const [is, has] = isPlural ? ["are", "have"] : ["is", "has"];
  const [first] = differences;
  if (!first) return `${title}: ${subject} gives other batches in the restart`;
  const { place, wanted, got } = first;
  if (why?.is === "replaced")
    return `${title}: ${nameOf(loss.name)} no longer trains ${listed(why.names, 3) || "the model's parameters"}`;
  if (why?.is === "another rank") return `${title}: ${subject} ${has} the state of rank ${why.rank}'s`;
  if (why && "instead" in why && why.instead && !place.kind.startsWith("optimizer"))
    return `${title}: ${subject} ${has} the values of ${nameOf(why.instead)}`;
  if (why?.is === "another place" && place.kind === "optimizer state")
    return `${title}: ${subject} ${is} on other parameters in the restart`;
  if (why?.is === "rounded")
    return `${title}: ${subject} ${is} rounded${got?.type && got.type !== wanted.type ? ` to ${got.type}` : ""} in the restart`;
  const [before, now] = [wanted, got].map((value) => value?.contents[0]?.sample[0]);
  if (place.kind === "iterator")
    return `${title}: ${subject} had been read ${counted(before ?? 0, "time")}, and in the restart ${counted(now ?? 0, "time")}`;
  if (place.kind === "mode" || place.kind === "trains")
    return `${title}: ${subject} ${is} ${now ? "True" : "False"} in the restart`;
  if (
    differences.every((each) => !each.got || each.got.count === 0 || each.got.class.endsWith("NoneType")) ||
    (!got && part === "optimizer")
  )
    return `${title}: ${subject} ${is} empty in the restart`;
  if (
    !isPlural &&
    place.kind !== "generator" &&
    (wanted.count ?? 1) === 1 &&
    place.kind !== "container" &&
    now !== undefined
  )
    return `${title}: ${subject} is ${shortly(now)} in the restart, and was ${shortly(before)}`;
  const atStart = joined.saver.timeline.digestsOf(place.name).get(got?.digest ?? "")?.update === 1;
  return `${title}: ${subject} ${atStart ? `${is} as at the start of training` : isPlural ? "differ in the restart" : "differs in the restart"}`;
}

/** The notes hold infinity as 1e300. */
const shortly = (value = Number.NaN) => (Math.abs(value) >= 1e300 ? "inf" : Number(value.toPrecision(6)));

export function describeLine(site: Site | undefined, scene: Scene): string {
  const { file, line, statement } = site?.frames.at(-1) ?? {};
  return file ? `${scene.nameOf(file)}:${statement?.line ?? line}` : "a later line";
}

function describeWhy(loss: Loss, scene: Scene): string | undefined {
  const { why, differences } = loss;
  const isWhole = loss.isWhole || differences.some(({ place }) => place.kind === "optimizer state");
  const [{ place } = { place: undefined }] = differences;
  const whole = { mode: `The mode of ${nameOf(loss.name)}`, trains: `Which parameters of ${nameOf(loss.name)} train` }[
    place?.kind as string
  ];
  const [it, isPlural] = whole
    ? [whole, false]
    : isWhole && differences.length !== 1
      ? [nameOf(loss.name), false]
      : subjectOf(loss);
  const [is, them] = isPlural ? ["are", "them"] : ["is", "it"];
  const under = ({ path, key }: Held) => `${path}${key ? `, under "${key.split(".")[0]}"` : ""}`;
  const line = describeLine(why && "by" in why ? why.by : undefined, scene);
  switch (why?.is) {
    case undefined:
      return undefined;
    case "never saved": {
      const reason = place && LEFT_OUT[place.kind];
      return `${it} ${is} never saved: ${reason ?? `no file ${scene.saved?.unparsed.length ? "that the restart reads" : "of the checkpoint"} holds ${them}`}.`;
    }
    case "not loaded":
      return `${it} ${is} saved but not loaded: ${isPlural ? "they are" : "it is"} in ${under(why.held)}${scene.read.includes(why.held.path) ? "" : ", which the restart never opens"}.`;
    case "saved too early":
      return `${it} ${is} saved at another moment: ${line} changes ${them} after the save, and a restart never does that.`;
    case "done again":
      return `${it} ${is} saved at another moment: it is saved after ${line} has changed it, and a restart runs that line again.`;
    case "saved at another moment":
      if (savesInBackground(scene))
        return `${it} ${is} saved at another moment: a thread writes ${them} while training goes on.`;
      return `${it} ${is} saved at another moment: it is in ${why.held ? under(why.held) : "the checkpoint"}, as it was at another update.`;
    case "saved otherwise":
      return `${it} ${is} saved or loaded wrongly: what comes back from ${under(why.held)} is not what it was.`;
    case "overwritten":
      if (place?.kind === "mode" || place?.kind === "trains")
        return `${it} ${is} right at first, and then overwritten by ${line}.`;
      return `${it} ${is} loaded, and then ${place?.kind === "generator" ? "reseeded or drawn from" : "overwritten"} by ${line}.`;
    case "rounded": {
      const to = why.type && why.type !== differences[0]?.wanted.type ? ` to ${why.type}` : "";
      return why.when === "saved"
        ? `${it} ${is} rounded${to} when it is saved.`
        : `${it} ${is} saved whole and loaded, and rounded${to} by ${line}.`;
    }
    case "another place":
      if (why.into && !why.instead)
        return `${it} ${is} saved, and loaded into another place: ${nameOf(why.into)} gets its values.`;
      return `${it} ${is} saved, and loaded into another place: ${line} gives ${nameOf(place?.name ?? "")} the values of ${nameOf(why.instead ?? "")}.`;
    case "off by one":
      return why.ahead < 0
        ? `The ${it} that was finished before the save is run again: the loop at ${describeLine(why.loop, scene)} begins with it, and not after it.`
        : `One ${it} is left out: the loop at ${describeLine(why.loop, scene)} begins one too late.`;
    case "made anew":
      return why.before
        ? `The position of ${it} is restored too late: ${line} makes it before ${describeLine(why.before, scene)} has restored what it reads from.`
        : `The position of ${it} is not restored: ${line} makes it anew, and it begins at its first item.`;
    case "replaced":
      return `${listed(why.names, 3) || "The model"} is loaded into another place: ${line} makes new tensors, and ${nameOf(loss.name)} keeps the old ones.`;
    case "kept too long":
      return `${line} sets ${it} to the position of the save, and it still holds after the restart has picked up.`;
    case "another rank":
      return `Rank ${loss.rank} is given rank ${why.rank}'s state of ${it}, and its own is ${why.held ? "saved but not loaded" : "never saved"}.`;
    case "begins the epoch again":
      return `The position in ${it} ${is} not restored: the save came after batch ${why.taken} of the epoch, and ${line} does not go on from there.`;
    case "shuffles anew":
      return `The epoch's order is never saved: ${line} shuffles ${it} anew, and then skips ${why.taken} batches of that other order.`;
    case "new workers":
      return `The state in the workers of ${it} ${is} never saved: ${line} starts new ones, which draw and read as at their start.`;
  }
}

const LEFT_OUT: Partial<Record<Difference["place"]["kind"], string>> = {
  "unsaved buffer": "state_dict leaves out a buffer that is not persistent",
  trains: "a state_dict does not hold requires_grad",
  mode: "state_dict does not say which modules are in eval mode",
};
