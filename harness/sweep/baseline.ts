import { writeFile } from "node:fs/promises";
import { z } from "zod";
import type { SweepReport } from "./report.ts";

const KINDS = ["restart-failed", "hang", "lost-work", "diverged", "wrong-steps", "ranks-disagree"];
const CIRCUMSTANCES = ["any kill", "a kill during a save", "a second kill", "SIGTERM", "a lagging sync"];

const schema = z.strictObject({
  version: z.literal(1, "this release reads version 1").default(1),
  accepted: z
    .array(z.enum(KINDS.flatMap((kind) => CIRCUMSTANCES.map((circumstance) => `${kind} after ${circumstance}`))))
    .default([]),
});

/** The ids of the findings that a team has decided to live with. */
export async function readBaseline(path: string | undefined): Promise<string[]> {
  return path ? (await (await import("../base/data-file.ts")).loadDataFile(path, schema)).accepted : [];
}

export function writeBaseline(path: string, { findings }: SweepReport): Promise<void> {
  return writeFile(path, `${JSON.stringify({ version: 1, accepted: findings.map(({ id }) => id).sort() }, null, 2)}\n`);
}
