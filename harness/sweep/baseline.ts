import { z } from "zod";
import { CIRCUMSTANCES, type Circumstance, FINDING_KINDS, type FindingKind, findingId } from "../model/findings.ts";

const IDS = FINDING_KINDS.flatMap((kind) => CIRCUMSTANCES.map((circumstance) => findingId(kind, circumstance)));

const schema = z.strictObject({
  version: z.literal([1, 2], "this release reads versions 1 and 2").default(1),
  accepted: z.array(z.enum(IDS)).default([]),
});

/** The findings that a team has decided to live with. */
export type Baseline = z.output<typeof schema>;

export async function readBaseline(path: string | undefined): Promise<Baseline> {
  if (!path) return { version: 2, accepted: [] };
  const { loadDataFile } = await import("../base/data-file.ts");
  return loadDataFile(path, schema);
}

export function baselineText(ids: string[]): string {
  const baseline: Baseline = { version: 2, accepted: [...new Set(ids)].sort() };
  return `${JSON.stringify(baseline, null, 2)}\n`;
}

/** In version 1, a kind that any kill brings about stood for that kind in every circumstance. */
export function accepts({ version, accepted }: Baseline, kind: FindingKind, circumstance: Circumstance): boolean {
  const circumstances: Circumstance[] = version === 1 ? [circumstance, "any kill"] : [circumstance];
  return circumstances.some((each) => accepted.includes(findingId(kind, each)));
}
