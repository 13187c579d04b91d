import type { Inside } from "../../history/inside.ts";
import type { Evidence } from "../case.ts";
import type { Trait } from "../series/traits.ts";
import { pairsOf } from "./gap.ts";

/** The run beside which a restart's live state and saves are laid. */
export interface Basis {
  inside: Inside;
  /** It has another seed or other hardware, and so shares only the state that the restart picked up. */
  holdsOnlyAtStart?: boolean;
  /** A share of a tensor's size that does not count, because the runs are known to be alike only in rounded values. */
  unseenNoise?: number;
}

const HIDDEN_BY_ROUNDING = 1e-3;

/** Nothing, if no run can say what a restart should hold. */
export function basisOf(
  { reference, origin, comparison }: Pick<Evidence, "reference" | "origin" | "comparison">,
  traits: Trait[],
): Basis | undefined {
  if (!origin) return { inside: reference.inside };
  if (comparison.metrics) return undefined;
  const learnsAlike = haveSameWeights(reference.inside, origin.inside);
  if (learnsAlike) return { inside: withTensorsOnly(reference.inside) };
  if (learnsAlike === false) return { inside: origin.inside, holdsOnlyAtStart: true };

  const compared = traits.filter(({ leftOut }) => !leftOut);
  const printsAlike =
    compared.some(({ isLearned, isSeeded }) => isLearned && isSeeded) && !compared.some(({ noise }) => noise);
  if (!printsAlike) return undefined;
  const inside = { ...withTensorsOnly(reference.inside), updates: new Map() };
  return { inside, unseenNoise: HIDDEN_BY_ROUNDING };
}

/** Unknown, unless the probe followed both past their first update. */
function haveSameWeights(a: Inside, b: Inside): boolean | undefined {
  const byUpdate = [...a.updates].flatMap(([rank, updates]) =>
    updates.slice(1).map(({ values }, index) => pairsOf(values, b.updates.get(rank)?.[index + 1]?.values)),
  );
  const weights = byUpdate.flat().filter(([{ part }]) => part === "weights");
  return weights.length > 0 ? weights.every(([one, other]) => one.digest === other.digest) : undefined;
}

/** A lone float may be a time, and only a second restart from the same state could tell. */
function withTensorsOnly(inside: Inside): Inside {
  const saves = [...inside.saves].map(
    ([path, values]) => [path, values.filter(({ kind }) => kind === "tensor" || kind === "whole")] as const,
  );
  return { ...inside, saves: new Map(saves) };
}
