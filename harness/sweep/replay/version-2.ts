import type { Trace } from "../../history/trace.ts";
import type { Comparison } from "../../judge/case.ts";

/**
 * A history of version 2 may be from a probe that took tensors in the optimizer's order, and gave them no `layout`.
 * Its fingerprints would differ from a sound restart's, so output and saves judge alone, unless an allowance needs them.
 */
export function withoutOlderProbe(run: Trace, { allow = [] }: Pick<Comparison, "allow">): Trace {
  const values = run.inside.updates.get(0)?.[0]?.values ?? [];
  const isOlder = values.length > 0 && !values.some(({ layout }) => layout);
  return isOlder && allow.length === 0 ? { ...run, inside: { ...run.inside, updates: new Map() } } : run;
}
