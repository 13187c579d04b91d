import { patternOf } from "../../base/names.ts";
import type { Fingerprint, Inside } from "../../history/inside.ts";
import { partByName } from "../names.ts";
import type { KeptDiffers, SaveDiffers } from "../problem.ts";
import { pairsOf, shareOf } from "./gap.ts";
import type { Lost } from "./lost.ts";
import { differs, type Scale, savedKey } from "./noise.ts";

export interface SavesOutcome {
  problem?: SaveDiffers;
  /** The files whose tensors match. */
  same: string[];
  /** The keys that differ, where they are few enough to say what was lost. */
  lost: Lost[];
}

interface Compared {
  path: string;
  value: Fingerprint;
  share: number;
  isWrong: boolean;
}

/** A number that goes through text or a narrower type on its way may come back this far off. */
const ROUNDING = 1e-6;

/** Sets the checkpoint files that a restart wrote and left beside the reference's. */
export function compareSaves(run: Inside, reference: Inside, scale: Scale, hasOtherEffects: boolean): SavesOutcome {
  const compared = [...run.saves].flatMap(([path, got]) => {
    const wantedPath = counterpartPath(path, reference);
    const wanted = reference.saves.get(wantedPath ?? "") ?? [];
    return wantedPath && matters(wantedPath, wanted, scale) ? compareFile(path, wanted, got, scale) : [];
  });
  const wrong = compared.filter(({ isWrong }) => isWrong);
  // Whole numbers and text only explain a finding: resume counters and paths differ harmlessly.
  const telling = wrong.filter(({ value }) => value.kind !== "whole");
  const [first] = telling;
  const tensors = compared.filter(({ value }) => value.kind === "tensor");
  const same = [...new Set(tensors.map(({ path }) => path))].filter(
    (path) => !telling.some((each) => each.path === path),
  );
  const inFile = telling.filter(({ path }) => path === first?.path);
  const problem: SaveDiffers | undefined = first && {
    kind: "diverged",
    subject: "save",
    path: first.path,
    keys: inFile.map(({ value }) => value.name).filter(Boolean),
    share: Math.max(...inFile.map(({ share }) => share)),
  };
  return { problem, same, lost: lostKeys(wrong, telling, hasOtherEffects) };
}

/** A restart may save into a folder of its own, as Lightning's does. */
function counterpartPath(path: string, { saves }: Inside): string | undefined {
  if (saves.has(path)) return path;
  const tailOf = (each: string) => `${patternOf(each)} ${each.split("/").at(-1)}`;
  const isNumbered = /\d/.test(path.split("/").at(-1) ?? "");
  const alike = [...saves.keys()].filter((other) => tailOf(other) === tailOf(path));
  return isNumbered && alike.length === 1 ? alike[0] : undefined;
}

const matters = (path: string, values: Fingerprint[], { read }: Scale) =>
  read.has(patternOf(path)) || values.some(({ kind }) => kind === "tensor");

function compareFile(path: string, wanted: Fingerprint[], got: Fingerprint[], scale: Scale): Compared[] {
  const { ignore } = scale.comparison;
  return pairsOf(wanted, got).flatMap((pair) => {
    const [value, other] = pair;
    const key = savedKey(path, value.name);
    // Anything but a tensor that two runs from one state disagree on is a time, a path or the like.
    const isUnsteady = value.kind !== "tensor" && Boolean(scale.noise.get(key));
    const isLog = value.kind === "logged" || value.count !== other.count;
    const isIgnored = ignore.some((name) => name === path || `${value.name}.`.startsWith(`${name}.`));
    if (isUnsteady || isLog || isIgnored) return [];
    const share = shareOf(value, other);
    const isRounding = value.kind === "float" && share < ROUNDING;
    return [{ path, value, share, isWrong: !isRounding && differs(key, pair, scale) }];
  });
}

/** Once training has gone astray, everything differs. Only a counter that lies among the spoiled values then says more. */
function lostKeys(wrong: Compared[], telling: Compared[], hasOtherEffects: boolean): Lost[] {
  const topOf = ({ path, value }: Compared) => `${path} ${value.name.split(".").slice(0, -1)[0] ?? value.name}`;
  const isCounter = (each: Compared) =>
    each.value.kind === "whole" && each.value.size > 0 && telling.some((other) => topOf(other) === topOf(each));
  const suspects = hasOtherEffects ? wrong.filter(isCounter) : [...wrong.filter(isCounter), ...telling];
  const keys = [...new Set(suspects.map(({ value }) => value.name))].filter(Boolean);
  return keys[0] ? [{ part: partByName(keys[0]), keys, how: "different" }] : [];
}

/** After a resume, the same checkpoints must be kept. That can be asked only of a restart that names its files as the reference does. */
export function compareKept(run: Inside, reference: Inside, scale: Scale): KeptDiffers | undefined {
  const saved = [...reference.saves].filter(([path, values]) => matters(path, values, scale)).map(([path]) => path);
  const sorts = new Set(saved.map(patternOf));
  const kept = run.kept?.filter((path) => sorts.has(patternOf(path)));
  const namesAlike = [...run.saves.keys()].every((path) => !sorts.has(patternOf(path)) || reference.saves.has(path));
  if (!kept || !reference.kept || !namesAlike || run.saves.size === 0) return undefined;
  const extra = kept.filter((path) => !reference.kept?.includes(path));
  const missing = saved.filter((path) => !kept.includes(path));
  return extra.length + missing.length > 0 ? { kind: "diverged", subject: "kept", extra, missing } : undefined;
}
