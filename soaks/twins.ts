import { writeFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { PAIRS } from "../fixtures/misleading/pairs.ts";
import { programOf } from "../fixtures/misleading/program.ts";
import { TWINS, twin } from "../fixtures/resume-faults/twins.ts";
import { verify } from "../harness/api/verify.ts";
import { eachSettled } from "../harness/base/concurrency.ts";
import { scratchFolder } from "../harness/hosts/reaper.ts";
import { conclude } from "./results.ts";

/** Looks for false alarms: sweeps every sound twin again and again, with all cores kept busy. */
export default async function twins([rounds = "20"]: string[]): Promise<void> {
  const ofFaults = TWINS.map(({ kind }) => ({
    name: kind,
    expected: "pass",
    options: async () => twin(kind, "sound"),
  }));
  const ofHabits = PAIRS.map((pair) => ({
    name: pair.habit,
    expected: pair.sound ?? "pass",
    async options() {
      const cwd = scratchFolder("twin");
      await writeFile(join(cwd, "train.py"), programOf(pair));
      return { cwd, command: ["python", "train.py", "{checkpoint_dir}", "sound"], ...pair.options };
    },
  }));
  const sweeps = Array.from({ length: Number(rounds) }, () => [...ofFaults, ...ofHabits]).flat();
  const settings = { evidenceDir: scratchFolder("evidence") };
  // Each sweep already uses every core, so several at once are each other's load.
  const accusations = await eachSettled(sweeps, availableParallelism(), async ({ name, expected, options }) => {
    const { verdict, summary, findings } = await verify(await options(), { settings });
    return verdict !== expected && `${name}: ${summary} ${findings.map(({ evidence }) => evidence).join("; ")}`;
  });
  conclude(`${sweeps.length} sweeps of sound twins`, ...accusations);
}
