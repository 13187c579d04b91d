// The values that a changed command sets, and whether a restart has the save's in their place.
import { groupBy } from "../../base/group-by.ts";
import { patternOf } from "../../base/names.ts";
import type { Fingerprint, Save, Update } from "../../history/inside.ts";
import type { Trace } from "../../history/trace.ts";
import { counterpartOf, pairsOf } from "../state/gap.ts";
import { differsAtSeam } from "../state/lost.ts";

export const savesIn = ({ inside }: Trace): Save[] => [
  ...inside.superseded,
  ...[...inside.saves].map(([path, values]) => ({ path, values })),
];

/** By sort of file, the keys that have one value in all of a run's saves, with its digest. One save alone shows none. */
export function constantsOf(run: Trace): Map<string, Map<string, string>> {
  const bySort = [...groupBy(savesIn(run), ({ path }) => patternOf(path))].filter(([, { length }]) => length > 1);
  return new Map(
    bySort.map(([sort, [first, ...others]]) => {
      const isConstant = (value: Fingerprint) =>
        others.every(({ values }) => counterpartOf(value, values)?.digest === value.digest);
      const constants = first?.values.filter((value) => value.kind !== "tensor" && isConstant(value)) ?? [];
      return [sort, new Map(constants.map(({ name, digest }) => [name, digest]))];
    }),
  );
}

/** The keys of its saves that the two commands set differently, and that the restart's own saves have the old value of. */
export function savedSettingsKeptBy(run: Trace, before: Trace, after: Trace): string[] {
  const [old, fresh] = [constantsOf(before), constantsOf(after)];
  const kept = savesIn(run).flatMap(({ path, values }) => {
    const [was, is] = [old, fresh].map((constants) => constants.get(patternOf(path)));
    return values.filter(({ name, digest }) => was?.get(name) === digest && (is?.get(name) ?? digest) !== digest);
  });
  return [...new Set(kept.map(({ name }) => name))];
}

const isSetting = ({ part, kind, role }: Fingerprint) =>
  (part === "schedule" || part === "optimizer") && kind !== "tensor" && role !== "gradients";

/** The rates and settings that differ between the two before their weights do, and so do not follow from what was learned. */
export function setByCommand(before: Update[], after: Update[]): Set<string> {
  const names = new Set<string>();
  for (const [index, { values }] of before.entries()) {
    const differing = pairsOf(values, after[index]?.values).filter((pair) => differsAtSeam(...pair));
    for (const [value] of differing) if (isSetting(value)) names.add(value.name);
    // Runs with other seeds differ from the start, and a warm-up begins at the same rate whatever it rises to.
    if (index > 0 && differing.some(([{ role }]) => role === "trained")) break;
  }
  return names;
}

/** Those of them that a restart from this update has the old value of. */
export function liveSettingsKeptBy(run: Update[], before: Update[], after: Update[], start: number): string[] {
  const set = setByCommand(before, after);
  const keptAt = (turn: number) =>
    pairsOf(before[start + turn]?.values, run[turn]?.values).flatMap(([old, got]) => {
      const wanted = counterpartOf(old, after[start + turn]?.values);
      return set.has(old.name) && wanted && differsAtSeam(old, wanted) && !differsAtSeam(old, got) ? old : [];
    });
  // A loaded optimizer has the old rate until its scheduler next steps. A scheduler's own numbers matter only through the rate.
  const rates = keptAt(1).filter(({ role }) => role === "rate");
  const others = keptAt(0).filter(({ role, part }) => role !== "rate" && (part === "optimizer" || rates.length > 0));
  return [...rates, ...others].map(({ name }) => name);
}
