import { patternOf } from "../../base/names.ts";
import type { Fingerprint, Inside, Save } from "../../history/inside.ts";
import { counterpartOf } from "./gap.ts";

/** Each save of this sort that a run wrote, in order. */
export function versionsOf(path: string, { saves, superseded }: Inside): Save[] {
  const last = [...saves].map(([each, values]) => ({ path: each, values }));
  return [...superseded, ...last].filter((save) => patternOf(save.path) === patternOf(path));
}

/**
 * The reference's saves that were made at the same step as this one, which a later save replaced. A path does not say,
 * so it goes by the values that change from save to save: half of them or more must be the same.
 */
export function savesAtSameStep({ path, values }: Save, reference: Inside): Save[] {
  const versions = versionsOf(path, reference);
  const changesOften = (value: Fingerprint) => {
    const digests = new Set(versions.flatMap((save) => counterpartOf(value, save.values)?.digest ?? []));
    return digests.size > Math.max(1, versions.length / 2);
  };
  const ofKind = (wanted: Fingerprint["kind"]) => values.filter(({ kind }) => kind === wanted).filter(changesOften);
  const tensors = ofKind("tensor");
  const changing = tensors.length > 0 ? tensors : ofKind("float");
  return versions.filter((save) => {
    const same = changing.filter((value) => counterpartOf(value, save.values)?.digest === value.digest);
    return same.length > 0 && 2 * same.length >= changing.length;
  });
}
