import { listed } from "../../base/wording.ts";
import type { Acceptance } from "../../judge/decide.ts";
import type { Accepted, Loss } from "../../model/baseline.ts";

function describeEntry({ id, parts = [], names = [] }: Accepted | Loss): string {
  const lost = [...parts.filter((part) => part !== "other"), ...names];
  return lost.length > 0 ? `${id} (${listed(lost, 6)})` : id;
}

/** What a baseline accepted, what it no longer does, and what it lists in vain. `rewrite` says how to write it again. */
export function describeBaseline(accepted: Acceptance[], unused: Accepted[], rewrite: string): string[] {
  const ofFindings = accepted.flatMap(({ entry, isAccepted, isOutdated, reason }) => {
    if (isAccepted)
      return `The baseline accepts ${describeEntry(entry)}${reason ? `: ${reason.replace(/\.$/, "")}` : ""}.`;
    return isOutdated
      ? `The baseline lists ${entry.id} in an older form that names no parts, and so accepts no lost weights, optimizer or schedule. To accept this loss, ${rewrite}.`
      : [];
  });
  const stale = unused.map(
    (entry) => `The baseline lists ${describeEntry(entry)}, which did not occur. If that is mended, remove it.`,
  );
  return [...new Set([...ofFindings, ...stale])];
}
