import { writeFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { dirname, join } from "node:path";
import { PAIRS } from "../fixtures/misleading/pairs.ts";
import { programOf } from "../fixtures/misleading/program.ts";
import { pythonPackages } from "../fixtures/python-packages.ts";
import { REAL_HABITS, sweepOf } from "../fixtures/real-habits/pairs.ts";
import { TWINS, twin } from "../fixtures/resume-faults/twins.ts";
import { verify } from "../harness/api/verify.ts";
import { eachSettled } from "../harness/base/concurrency.ts";
import { preparePython } from "../harness/hosts/python.ts";
import { scratchFolder } from "../harness/hosts/reaper.ts";
import { toolCache } from "../scripts/tools.ts";
import { conclude } from "./results.ts";

/** Looks for false alarms: sweeps each sound twin whose name matches again and again, with all cores kept busy. */
export default async function twins([rounds = "20", pattern = ""]: string[]): Promise<void> {
  const { executable } = await preparePython(pythonPackages, toolCache);
  process.env.PATH = `${dirname(executable)}:${process.env.PATH}`;
  const ofFaults = TWINS.map(({ kind }) => ({
    name: `resume-faults: ${kind}`,
    expected: ["pass"],
    options: async () => twin(kind, "sound"),
  }));
  const ofHabits = PAIRS.map((pair) => ({
    name: `misleading: ${pair.habit}`,
    expected: [pair.sound ?? "pass"],
    async options() {
      const cwd = scratchFolder("twin");
      await writeFile(join(cwd, "train.py"), programOf(pair));
      return { cwd, command: ["python", "train.py", "{checkpoint_dir}", "sound"], ...pair.options };
    },
  }));
  const ofRealJobs = REAL_HABITS.map((pair) => ({
    name: `real-habits: ${pair.name}`,
    expected: pair.sound ? ["pass", "inconclusive"] : ["pass"],
    // The suites choose fewer faults to save time. A sound twin must survive all of the default ones.
    options: async () => ({ ...(await sweepOf(pair, "sound")), faults: undefined }),
  }));
  const chosen = [...ofFaults, ...ofHabits, ...ofRealJobs].filter(({ name }) => new RegExp(pattern).test(name));
  if (chosen.length === 0)
    throw new Error(`No twin's name matches /${pattern}/. A name begins with its folder, as in "real-habits: ".`);

  const sweeps = Array.from({ length: Number(rounds) }, () => chosen).flat();
  const settings = { evidenceDir: scratchFolder("evidence") };
  // Each sweep already uses every core, so several at once are each other's load.
  const accusations = await eachSettled(sweeps, availableParallelism(), async ({ name, expected, options }) => {
    const { verdict, summary, findings } = await verify(await options(), { settings });
    return !expected.includes(verdict) && `${name}: ${summary} ${findings.map(({ evidence }) => evidence).join("; ")}`;
  });
  conclude(`${sweeps.length} sweeps of sound twins`, ...accusations);
}
