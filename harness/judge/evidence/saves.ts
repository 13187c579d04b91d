// Does it train on alike? The checkpoint files that the restart wrote, beside the reference's of the same step.
import { groupBy } from "../../base/group-by.ts";
import { memoize } from "../../base/memoize.ts";
import { patternOf } from "../../base/names.ts";
import type { Fingerprint, Inside, Save } from "../../history/inside.ts";
import { pointsOf } from "../../history/trace.ts";
import { partByName } from "../names.ts";
import { counterpartOf, pairsOf } from "../state/gap.ts";
import { compareKeys, isTelling, type KeysCompared, type WrongKey } from "../state/keys.ts";
import type { Lost } from "../state/lost.ts";
import { savesAtSameStep, versionsOf } from "../state/superseded.ts";
import { type Answer, type Answered, type Resume, type Source, unknown } from "./answer.ts";

export const matters = (path: string, values: Fingerprint[], read: Set<string>): boolean =>
  read.has(patternOf(path)) || values.some(({ kind }) => kind === "tensor");

export const compareSaves: Source = (resume, earlier) => {
  const { run, apart, expectation } = resume;
  const { comparison, invariants } = expectation;
  if (apart === "started over" || expectation.reference.wasKilled || comparison.metrics || invariants) return [];
  const reference = expectation.reference.inside;
  const compare = (save: Save, wanted: Save) => {
    // A metric file's rows are compared with what is printed.
    const values = wanted.values.filter(({ kind }) => kind !== "logged" || !reference.metricFiles.has(wanted.path));
    const isCheckpoint = matters(wanted.path, values, expectation.read);
    return compareKeys({ path: save.path, wanted: isCheckpoint ? values : [], got: save.values }, resume, earlier);
  };
  // A run may save twice at one step, and then the likelier of the two counts.
  const byContent = (save: Save) =>
    savesAtSameStep(save, reference)
      .map((wanted) => compare(save, wanted))
      .sort((a, b) => a.wrong.filter(isTelling).length - b.wrong.filter(isTelling).length)[0];

  const left = [...run.inside.saves].flatMap(([path, values]): Answer[] => {
    const wanted = counterpartOfSave(path, reference);
    const hasNumbers = values.some(({ kind }) => kind !== "whole") && !reference.metricFiles.has(path);
    if (!matters(path, [...values, ...(wanted?.values ?? [])], expectation.read))
      return hasNumbers ? [unknown("no checkpoint", { path })] : [];
    if (!wanted || isOfAnotherStep({ path, values }, wanted, resume)) return [unknown("another step", { path })];
    const compared = compare({ path, values }, wanted);
    return [...answersOn(path, compared, earlier), ...(compared.same ? [compared.same] : [])];
  });
  // These are paired by what they hold, so they can show a fault but prove nothing.
  const replaced = run.inside.superseded.flatMap((save) => {
    const compared = apart ? undefined : byContent(save);
    return compared ? answersOn(save.path, compared, earlier) : [];
  });
  return [...left, ...replaced];
};

function answersOn(path: string, { wrong, leftOut }: KeysCompared, earlier: Answered[]): Answer[] {
  // Only a second restart from the same state shows whether a lone float, or a file's bytes, follow the clock.
  const mayBeClock = (key: WrongKey) =>
    key.isUnmeasured && key.value.kind !== "tensor" && !(key.isMissing && key.value.kind === "float");
  const doubtOn = ({ value: { name, kind } }: WrongKey) =>
    unknown("may be a clock", { path, name, isUnmeasured: true, stopsPass: kind === "float" });
  const doubted = wrong.filter((key) => isTelling(key) && mayBeClock(key)).map(doubtOn);
  const telling = wrong.filter((key) => isTelling(key) && !mayBeClock(key));
  if (telling.length === 0) return [...doubted, ...leftOut];
  const namesOf = (keys: WrongKey[]) => [...new Set(keys.map(({ value }) => value.name))].filter(Boolean);
  const share = telling.reduce((most, key) => Math.max(most, key.share), 0);
  const missing = namesOf(telling.filter(({ isMissing }) => isMissing));
  const problem = { kind: "diverged", subject: "save", path, keys: namesOf(telling), share, missing } as const;

  // Once training has gone astray, everything differs. Only a counter that lies among the spoiled values then says more.
  const topOf = ({ value }: WrongKey) => value.name.split(".").slice(0, -1)[0] ?? value.name;
  const tops = new Set(telling.map(topOf));
  const counters = wrong.filter((key) => key.value.kind === "whole" && key.value.size > 0 && tops.has(topOf(key)));
  const isAstray = earlier.some(({ is, yieldsTo }) => is === "different" && !yieldsTo?.includes("saves"));
  const keys = namesOf(isAstray ? counters : [...counters, ...telling]);
  const lost: Lost[] = keys[0] ? [{ part: partByName(keys[0]), keys, how: "different" }] : [];
  const isUnmeasured = telling.some((key) => key.isUnmeasured);
  return [{ is: "different", path, problem, lost, isUnmeasured }, ...doubted, ...leftOut];
}

const tailOf = (path: string) => `${patternOf(path)} ${path.split("/").at(-1)}`;
const pathsByTail = memoize((saves: Inside["saves"]) => groupBy(saves.keys(), tailOf));

/** A restart may save into a folder of its own, as Lightning's does. */
function counterpartOfSave(path: string, { saves }: Inside): Save | undefined {
  const isNumbered = /\d/.test(path.split("/").at(-1) ?? "");
  const alike = saves.has(path) ? [path] : (isNumbered && pathsByTail(saves).get(tailOf(path))) || [];
  const [only = ""] = alike;
  return alike.length === 1 ? { path: only, values: saves.get(only) ?? [] } : undefined;
}

/** A program that saves by the clock, or skips a save while one is under way, may write one file last at any step. */
function isOfAnotherStep(save: Save, wanted: Save, { run, expectation }: Resume): boolean {
  const versions = versionsOf(wanted.path, expectation.reference.inside);
  const rises = (value: Fingerprint) => {
    const sizes = versions.map(({ values }) => counterpartOf(value, values)?.size ?? Number.NaN);
    return sizes.length > 1 && sizes.every((size, turn) => size > (sizes[turn - 1] ?? -1));
  };
  const counters = pairsOf(wanted.values, save.values).filter(
    ([value]) => value.kind === "whole" && value.count === 1 && rises(value),
  );
  const isOwnStep = ({ size }: Fingerprint) => pointsOf(run).some(({ position }) => position === size);
  return (
    counters.length > 0 && counters.every(([a, b]) => a.size !== b.size) && counters.some(([, own]) => isOwnStep(own))
  );
}
