import { availableParallelism } from "node:os";
import { TWINS, twin } from "../fixtures/resume-faults/twins.ts";
import { eachSettled } from "../harness/base/concurrency.ts";
import { scratchFolder } from "../harness/hosts/reaper.ts";
import { readSettings } from "../harness/model/settings.ts";
import { verify } from "../harness/sweep/verify.ts";
import { conclude } from "./results.ts";

/** Looks for false alarms: sweeps every sound twin again and again, with all cores kept busy. */
export default async function twins([rounds = "20"]: string[]): Promise<void> {
  const sweeps = Array.from({ length: Number(rounds) }, () => TWINS).flat();
  const settings = readSettings({ evidenceDir: scratchFolder("evidence") });
  // Each sweep already uses every core, so several at once are each other's load.
  const accusations = await eachSettled(sweeps, availableParallelism(), async ({ kind }) => {
    const { verdict, summary, findings } = await verify(twin(kind, "sound"), settings, { say() {}, progress() {} });
    return verdict !== "pass" && `${kind}: ${summary} ${findings.map(({ evidence }) => evidence).join("; ")}`;
  });
  conclude(`${sweeps.length} sweeps of sound twins`, ...accusations);
}
