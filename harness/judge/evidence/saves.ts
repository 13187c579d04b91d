import { patternOf } from "../../base/names.ts";
import type { Fingerprint, Inside, Save } from "../../history/inside.ts";
import { partByName } from "../names.ts";
import type { SaveDiffers } from "../problem.ts";
import { pairsOf, shareOf } from "../state/gap.ts";
import type { Lost } from "../state/lost.ts";
import { differs, type Scale, savedKey, slackOf } from "../state/noise.ts";
import { savesAtSameStep } from "../state/superseded.ts";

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

/** Sets the checkpoint files that a restart wrote beside the reference's. */
export function compareSaves(run: Inside, reference: Inside, scale: Scale, hasOtherEffects: boolean): SavesOutcome {
  const compared = [...run.saves].flatMap(([path, got]) => {
    const wantedPath = counterpartPath(path, reference);
    const wanted = reference.saves.get(wantedPath ?? "") ?? [];
    return wantedPath && matters(wantedPath, wanted, scale) ? compareFile(path, wanted, got, scale) : [];
  });
  // These were paired by what they hold, so they can show a fault but prove nothing.
  const earlier = run.superseded.flatMap((save) => compareSuperseded(save, reference, scale));
  const wrong = [...compared, ...earlier].filter(({ isWrong }) => isWrong);
  const telling = wrong.filter(isTelling);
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
    keys: [...new Set(inFile.map(({ value }) => value.name))].filter(Boolean),
    share: Math.max(...inFile.map(({ share }) => share)),
  };
  return { problem, same, lost: lostKeys(wrong, telling, hasOtherEffects) };
}

/** Whole numbers and text only explain a finding: resume counters and paths differ harmlessly. */
const isTelling = ({ value, isWrong }: Compared) => isWrong && value.kind !== "whole";

/** A run may save twice at one step, and then the likelier of the two counts. */
function compareSuperseded(save: Save, reference: Inside, scale: Scale): Compared[] {
  const outcomes = savesAtSameStep(save, reference)
    .filter(({ path, values }) => matters(path, values, scale))
    .map(({ values }) => compareFile(save.path, values, save.values, scale));
  return outcomes.sort((a, b) => a.filter(isTelling).length - b.filter(isTelling).length)[0] ?? [];
}

/** A restart may save into a folder of its own, as Lightning's does. */
function counterpartPath(path: string, { saves }: Inside): string | undefined {
  if (saves.has(path)) return path;
  const tailOf = (each: string) => `${patternOf(each)} ${each.split("/").at(-1)}`;
  const isNumbered = /\d/.test(path.split("/").at(-1) ?? "");
  const alike = [...saves.keys()].filter((other) => tailOf(other) === tailOf(path));
  return isNumbered && alike.length === 1 ? alike[0] : undefined;
}

export const matters = (path: string, values: Fingerprint[], { read }: Scale): boolean =>
  read.has(patternOf(path)) || values.some(({ kind }) => kind === "tensor");

function compareFile(path: string, wanted: Fingerprint[], got: Fingerprint[], scale: Scale): Compared[] {
  const { ignore } = scale.comparison;
  return pairsOf(wanted, got).flatMap((pair) => {
    const [value, other] = pair;
    const key = savedKey(path, value.name);
    const slack = value.kind === "tensor" ? 0 : slackOf(key, value, scale);
    const isLog = value.kind === "logged" || value.count !== other.count;
    const isIgnored = ignore.some((name) => name === path || `${value.name}.`.startsWith(`${name}.`));
    if (slack === undefined || isLog || isIgnored) return [];
    const share = shareOf(value, other);
    return [{ path, value, share, isWrong: share >= slack && differs(key, pair, scale) }];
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
