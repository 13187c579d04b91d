import { writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { VerifyOptions } from "spotcheck";
import { gistOf } from "../fixtures/exhaustive.ts";
import { LOST_STATE, losing } from "../fixtures/lost-state/twins.ts";
import { PAIRS } from "../fixtures/misleading/pairs.ts";
import { programOf } from "../fixtures/misleading/program.ts";
import { pythonPackages } from "../fixtures/python-packages.ts";
import { TWINS, twin } from "../fixtures/resume-faults/twins.ts";
import { SIGNAL_TWINS, signalTwin } from "../fixtures/warning-signals/twins.ts";
import { verify } from "../harness/api/verify.ts";
import { preparePython } from "../harness/hosts/python.ts";
import { scratchFolder } from "../harness/hosts/reaper.ts";
import { toolCache } from "../scripts/tools.ts";
import { conclude } from "./results.ts";

type Case = [name: string, options: VerifyOptions];

const BOTH = ["sound", "broken"] as const;
const framework = (script: string) => ["python", join(import.meta.dirname, "../fixtures/frameworks", script)];

function frameworkCases(): Case[] {
  const scripts = ["torch_loop.py", "hf_trainer.py", "xgboost_rounds.py", "lightgbm_rounds.py", "lightning_trainer.py"];
  return scripts.flatMap((script) =>
    [[], ["--recipe"]].map((words): Case => {
      const command = [...framework(script), "{checkpoint_dir}", ...words];
      const resume = script === "lightning_trainer.py" ? [...command, "{latest:**/*.ckpt}"] : undefined;
      return [["frameworks", script, ...words].join(" "), { command, resume }];
    }),
  );
}

async function misleadingCases(): Promise<Case[]> {
  const cases: Case[] = [];
  for (const pair of PAIRS) {
    const cwd = scratchFolder("twin");
    await writeFile(join(cwd, "train.py"), programOf(pair));
    for (const which of BOTH) {
      const command = ["python", "train.py", "{checkpoint_dir}", which];
      cases.push([`misleading ${pair.habit}, ${which}`, { cwd, command, ...pair.options }]);
    }
  }
  return cases;
}

/** Sweeps each twin and framework fixture whose name matches, by default and with --exhaustive --cold. */
export default async function inference([pattern = ""]: string[]): Promise<void> {
  const { executable } = await preparePython(pythonPackages, toolCache);
  process.env.PATH = `${dirname(executable)}:${process.env.PATH}`;
  const cases: Case[] = [
    ...BOTH.flatMap((which) => TWINS.map(({ kind }): Case => [`faults ${kind}, ${which}`, twin(kind, which)])),
    ...BOTH.flatMap((which) =>
      SIGNAL_TWINS.map(({ kind }): Case => [`signals ${kind}, ${which}`, signalTwin(kind, which)]),
    ),
    ...(await misleadingCases()),
    ...[{ fault: "none", needs: undefined }, ...LOST_STATE].map(
      ({ fault, needs }): Case => [`state ${fault}`, losing(fault, needs ?? "seeded")],
    ),
    ...frameworkCases(),
  ];
  const settings = { evidenceDir: scratchFolder("evidence") };
  const gist = (options: VerifyOptions) =>
    verify(options, { settings }).then(
      (report) => JSON.stringify(gistOf(report)),
      (error: Error) => error.name,
    );
  for (const [name, options] of cases.filter(([name]) => new RegExp(pattern).test(name))) {
    const inferred = await gist(options);
    const tried = await gist({ ...options, exhaustive: true, cold: true });
    conclude(`${name}: ${inferred}`, inferred !== tried && `With --exhaustive --cold: ${tried}`);
  }
}
