import { groupBy } from "../../base/group-by.ts";
import { memoize } from "../../base/memoize.ts";
import { patternOf } from "../../base/names.ts";
import type { Fingerprint, Inside, Save } from "../../history/inside.ts";
import { counterpartOf } from "./gap.ts";

/** A checkpoint may have thousands of files, and each of a restart's is looked up here. */
const indexOf = memoize(({ saves, superseded }: Inside) => {
  const all = [...superseded, ...[...saves].map(([path, values]) => ({ path, values }))];
  return {
    byPath: groupBy(all, ({ path }) => path),
    bySort: groupBy(all, ({ path }) => patternOf(path)),
    /** By a sort of file and one of its keys: the saves under that key's digest. */
    byDigest: new Map<string, Map<string | undefined, Save[]>>(),
  };
});

/** Each save that a run wrote at this path, in order. */
export const versionsOf = (path: string, inside: Inside): Save[] => indexOf(inside).byPath.get(path) ?? [];

/**
 * The reference's saves that were made at the same step as this one, which a later save replaced. A path does not say,
 * so it goes by the values that change from save to save: half of them or more must be the same.
 */
export function savesAtSameStep({ path, values }: Save, reference: Inside): Save[] {
  if (!values.some(({ kind }) => kind === "tensor" || kind === "float")) return [];
  const { bySort, byDigest } = indexOf(reference);
  const sort = patternOf(path);
  const versions = bySort.get(sort) ?? [];
  const digestsOf = (value: Fingerprint) => {
    const key = JSON.stringify([sort, value.kind, value.name]);
    const digests = byDigest.get(key) ?? groupBy(versions, (save) => counterpartOf(value, save.values)?.digest);
    byDigest.set(key, digests);
    return digests;
  };
  const changesOften = (value: Fingerprint) => {
    const digests = digestsOf(value);
    return digests.size - Number(digests.has(undefined)) > Math.max(1, versions.length / 2);
  };
  const ofKind = (wanted: Fingerprint["kind"]) => values.filter(({ kind }) => kind === wanted).filter(changesOften);
  const tensors = ofKind("tensor");
  const changing = tensors.length > 0 ? tensors : ofKind("float");
  const matches = changing.flatMap((value) => digestsOf(value).get(value.digest) ?? []);
  return [...groupBy(matches, (save) => save)].flatMap(([save, same]) =>
    2 * same.length >= changing.length ? save : [],
  );
}
