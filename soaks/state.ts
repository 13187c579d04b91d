import { dirname, join } from "node:path";
import { HABITS, LOST_STATE, losing, wrongAbout } from "../fixtures/lost-state/twins.ts";
import { pythonPackages } from "../fixtures/python-packages.ts";
import { verify } from "../harness/api/verify.ts";
import { preparePython } from "../harness/hosts/python.ts";
import { scratchFolder } from "../harness/hosts/reaper.ts";
import { toolCache } from "../scripts/tools.ts";
import { conclude } from "./results.ts";

/** Sweeps each PyTorch twin with each habit, and then the sound one again and again. */
export default async function state([rounds = "20"]: string[]): Promise<void> {
  const { executable } = await preparePython(pythonPackages, toolCache);
  const env = { PATH: `${dirname(executable)}:${process.env.PATH}` };
  const settings = { evidenceDir: scratchFolder("evidence") };
  const sweep = (fault: string, habit: string) => verify({ ...losing(fault, habit), env }, { settings });
  for (const twin of LOST_STATE)
    for (const habit of HABITS)
      conclude(`${twin.fault}, ${habit}`, wrongAbout(twin, await sweep(twin.fault, habit)) ?? false);
  const script = join(import.meta.dirname, "../fixtures/lost-state/two_ranks.py");
  const command = ["torchrun", "--nproc-per-node=2", script, "{checkpoint_dir}", "broken"];
  const [finding] = (await verify({ command, env, maxPoints: 2 }, { settings })).findings;
  conclude(
    "two ranks with one random state",
    !finding?.lost?.details.startsWith("random on rank 1") && "It was not named.",
  );
  for (let round = 1; round <= Number(rounds); round++) {
    for (const habit of [...HABITS, "noisy"]) {
      const { verdict, summary } = await sweep("none", habit);
      conclude(`sound, ${habit}, round ${round}`, verdict !== "pass" && summary);
    }
  }
}
