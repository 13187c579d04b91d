// Why a watched restart lacks a part, as far as the calls of its save and its load show.
import { isAbsolute, relative } from "node:path";
import { crc32 } from "node:zlib";
import { excerptOf } from "../../base/source-text.ts";
import { listed } from "../../base/wording.ts";
import type { PairedRank, Site, WatchedSave } from "../../history/watch-records.ts";
import type { Shown } from "../../judge/decide.ts";
import type { Lost } from "../../judge/state/lost.ts";
import { isPaired, type WatchedJudgement } from "../../judge/watched.ts";
import type { SourceLine } from "../../model/findings.ts";
import type { SeenFinding } from "../sweep-report.ts";

type Pointer = [role: SourceLine["role"], site: Site | null | undefined];
interface Explanation {
  cause?: string;
  fix?: string;
  pointers: Pointer[];
}

const SWEEP = "Run `spotcheck verify` on a small copy of the job, which traces the loss line by line.";

export function explain(
  { problem, inspection }: Shown,
  judgement: WatchedJudgement,
): Pick<SeenFinding, "likelyCause" | "fix" | "source"> {
  const { resume, from } = judgement;
  const paired = resume.ranks.filter(isPaired);
  const ofLosses = inspection.lost.flatMap((lost) => {
    const rank = paired.find((each) => each.rank === lost.rank) ?? paired[0];
    return rank && from ? explainLoss(lost, rank, from) : [];
  });
  const all = problem.kind === "diverged" ? ofLosses : [explainPickUp(problem.kind, judgement)];
  const lines = (texts: (string | undefined)[]) => [...new Set(texts.filter(Boolean))].join("\n") || undefined;
  const sources = all.flatMap(({ pointers }) => pointers.flatMap(([role, site]) => (site ? sourceOf(role, site) : [])));
  return {
    likelyCause: lines(all.map(({ cause }) => cause)),
    fix: lines(all.map(({ fix }) => fix)) ?? SWEEP,
    source: sources.filter(
      (each) => each === sources.find(({ file, line }) => file === each.file && line === each.line),
    ),
  };
}

function explainPickUp(kind: string, { resume, passedOver, from }: WatchedJudgement): Explanation {
  const read = resume.ranks[0]?.loads.findLast(({ part }) => !part)?.site;
  const pointers: Pointer[] = [
    ["read", read],
    ["save", (passedOver ?? from)?.site],
  ];
  if (kind === "ranks-disagree")
    return { pointers, fix: "Have one rank choose a save that every rank has finished, and tell the others." };
  if (from || resume.ranks[0]?.loads.length)
    return { pointers, fix: "Check how the save is chosen, and that the newer one is still there and whole." };
  return {
    pointers,
    fix: "Check that the restart looks where the saves are. If it is meant to be a new run, give it a new --records folder.",
  };
}

function explainLoss({ part, keys, how }: Lost, { loads, objects, got }: PairedRank, save: WatchedSave): Explanation {
  const saving: Pointer = ["save", save.site];
  const ofPart = loads.filter((each) => each.part === part);
  const read = loads.findLast((each) => !each.part)?.site;
  const nearest = (ofPart.at(-1) ?? loads.findLast((each) => each.part))?.site ?? read;
  const neverSaved = (name: string): Explanation => ({
    cause: `${name} is never saved: the save at ${placeOf(save.site)} is not given its state.`,
    fix: `Add the state of ${name} to that save, and load it in the restart.`,
    pointers: [saving, ["load", nearest]],
  });

  const values = got.filter(({ name }) => keys.includes(name));
  const isOwner = (name: string) => objects[name] === part && keys.some((key) => `${key}.`.startsWith(`${name}.`));
  const name = Object.keys(objects).findLast(isOwner);
  if (!name) {
    if (part === "optimizer" && save.holds?.includes(part) === false) return neverSaved("the optimizer");
    if (!values.some(({ isUnread }) => isUnread)) return { pointers: [["read", read], saving] };
    return {
      cause: `${listed(keys, 3)} is not loaded: the first step is given other arrays than those that ${placeOf(read)} reads.`,
      fix: "Restore the whole train state, and give the step what the restore returns.",
      pointers: [["read", read], saving],
    };
  }
  const own = ofPart.findLast((each) => each.name === name);
  if (own)
    return {
      fix: `${name} is loaded at ${placeOf(own.site)}. Check that it is given what was saved, and that no later line changes it.`,
      pointers: [["load", own.site], saving],
    };
  if (!save.holds) return { pointers: [["read", read]] };
  if (!save.holds.includes(part)) return neverSaved(name);

  // Weights can be loaded without that call. Only those of a new model show for certain that they were not.
  const hasNoMoments = part === "optimizer" && values.every(({ marks }) => marks?.length === 0);
  const isNew = how === "empty" || how === "as at the start" || hasNoMoments;
  const loadsByCalls = loads.some((each) => each.part) && !loads.some(({ isInPlace }) => isInPlace);
  if (!isNew && !loadsByCalls) return { pointers: [["read", read], saving] };
  const gone = ofPart.findLast((each) => !each.name);
  if (gone)
    return {
      cause: `${name} is made anew after the load: ${placeOf(gone.site)} loads into an object that does not train.`,
      fix: `Make ${name} before it is loaded, and keep that one.`,
      pointers: [["load", gone.site], saving],
    };
  return {
    cause: `${name} is not loaded: the save asks it for its state_dict, and the restart never calls its load_state_dict.`,
    fix: `Call ${name}.load_state_dict with what was saved${read ? `, after ${placeOf(read)}` : ""}.`,
    pointers: [["read", read], saving],
  };
}

function shownPath(file: string): string {
  const fromHere = relative(process.cwd(), file);
  return isAbsolute(file) && !fromHere.startsWith("..") ? fromHere : file;
}

const placeOf = (site: Site | null | undefined) => (site ? `${shownPath(site.file)}:${site.line}` : "an unknown line");

/** The report may be made on another machine, or after an edit, so a line is shown only if it is still the one. */
function sourceOf(role: SourceLine["role"], { file, line, digest }: Site): SourceLine {
  const excerpt = excerptOf(file, line);
  const text = excerpt?.lines[line - excerpt.first]?.trim();
  const isSame = text !== undefined && crc32(text) === Number.parseInt(digest, 16);
  return { file: shownPath(file), line, role, excerpt: isSame ? excerpt : undefined };
}
