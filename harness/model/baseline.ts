import { z } from "zod";
import { loadDataFile } from "../base/data-file.ts";
import { CIRCUMSTANCES, FINDING_KINDS, findingId } from "./findings.ts";
import { PARTS, type Part } from "./parts.ts";

/** What a restart lost, as a baseline lists it. */
export interface Loss {
  /** The kind of finding and its circumstance. */
  id: string;
  parts: Part[];
  /** The keys of the part `other`, or with no part, the values and files in which it shows. */
  names: string[];
}

/** Versions 1 and 2 have only the id. */
export interface Accepted extends Partial<Loss> {
  id: string;
  reason?: string;
}

/** The losses that a team has decided to live with. */
export interface Baseline {
  version: 1 | 2 | 3;
  accepted: Accepted[];
}

const id = z.enum(FINDING_KINDS.flatMap((kind) => CIRCUMSTANCES.map((circumstance) => findingId(kind, circumstance))));
const entry = z.strictObject({
  id,
  parts: z.array(z.enum(PARTS)).default([]),
  names: z.array(z.string()).default([]),
  reason: z.string().optional(),
});

const schema: z.ZodType<Baseline> = z.discriminatedUnion(
  "version",
  [
    z.strictObject({ version: z.literal(3), accepted: z.array(entry).default([]) }),
    z.strictObject({
      version: z.literal([1, 2]).default(1),
      accepted: z.array(id.transform((own) => ({ id: own }))).default([]),
    }),
  ],
  "this release reads versions 1 to 3",
);

export const readBaseline = (path?: string): Baseline =>
  path ? loadDataFile(path, schema) : { version: 3, accepted: [] };

/** One entry for a finding: that of its first restart, with all that the others lost too. */
export function entryOf(losses: Loss[]): Loss {
  const all = <Item>(itemsOf: (loss: Loss) => Item[]) => [...new Set(losses.flatMap(itemsOf))].sort();
  return { id: losses[0]?.id ?? "", parts: all(({ parts }) => parts), names: all(({ names }) => names) };
}

/** An entry keeps the reason that it had in the earlier baseline. */
export function baselineText(entries: Loss[], earlier: Baseline): string {
  const accepted = entries.map(({ id, parts, names }) => {
    const { reason } =
      earlier.accepted.find((each) => each.id === id && String(each.parts?.toSorted()) === String(parts)) ?? {};
    return { id, parts, names: names.length > 0 ? names : undefined, reason };
  });
  return `${JSON.stringify({ version: 3, accepted }, null, 2)}\n`;
}
