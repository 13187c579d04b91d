import { readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { VerifyOptions } from "spotcheck";
import { gistOf } from "../fixtures/exhaustive.ts";
import { JAX_PROGRAMS, jaxSweepOf } from "../fixtures/lost-state/jax-twins.ts";
import { LOST_STATE, losing } from "../fixtures/lost-state/twins.ts";
import { PAIRS } from "../fixtures/misleading/pairs.ts";
import { programOf } from "../fixtures/misleading/program.ts";
import { pythonPackages } from "../fixtures/python-packages.ts";
import { REAL_HABITS, sweepOf } from "../fixtures/real-habits/pairs.ts";
import { REPORTED } from "../fixtures/reported/pairs.ts";
import { TWINS, twin } from "../fixtures/resume-faults/twins.ts";
import { SIGNAL_TWINS, signalTwin } from "../fixtures/warning-signals/twins.ts";
import { verify } from "../harness/api/verify.ts";
import { preparePython } from "../harness/hosts/python.ts";
import { scratchFolder } from "../harness/hosts/reaper.ts";
import { toolCache, toolPython } from "../scripts/tools.ts";
import { conclude } from "./results.ts";

/** The options are made only for the cases that are run, since some need a folder or a Python of their own. */
type Case = [name: string, options: () => VerifyOptions | Promise<VerifyOptions>];

const BOTH = ["sound", "broken"] as const;
const fixture = (path: string) => join(import.meta.dirname, "../fixtures", path);

async function inFolderOfItsOwn(source: string, python: string, ...words: string[]): Promise<VerifyOptions> {
  const cwd = scratchFolder("twin");
  await writeFile(join(cwd, "train.py"), source);
  return { cwd, command: [python, "train.py", "{checkpoint_dir}", ...words] };
}

function frameworkCases(): Case[] {
  const scripts = ["torch_loop.py", "hf_trainer.py", "xgboost_rounds.py", "lightgbm_rounds.py", "lightning_trainer.py"];
  return scripts.flatMap((script) =>
    [[], ["--recipe"]].map((words): Case => {
      const command = ["python", fixture(`frameworks/${script}`), "{checkpoint_dir}", ...words];
      const resume = script === "lightning_trainer.py" ? [...command, "{latest:**/*.ckpt}"] : undefined;
      return [["frameworks", script, ...words].join(" "), () => ({ command, resume })];
    }),
  );
}

/** The framework fixtures that have no recipe. */
function libraryCases(): Case[] {
  const scripts: [script: string, python?: "jax" | "ray"][] = [
    ["accelerate_loop.py"],
    ["distributed_checkpoint.py"],
    ["xgboost_tracker.py"],
    ["keras_backup.py", "jax"],
    ["ray_tasks.py", "ray"],
  ];
  return scripts.map(([script, python]) => [
    `libraries ${script}`,
    async () => ({
      command: [python ? await toolPython(python) : "python", fixture(`frameworks/${script}`), "{checkpoint_dir}"],
      env: { KERAS_BACKEND: "jax", RAY_USAGE_STATS_ENABLED: "0" },
    }),
  ]);
}

const jaxCases = (): Case[] =>
  JAX_PROGRAMS.flatMap((program) =>
    ["none", ...Object.keys(program.faults)].map(
      (fault): Case => [
        ["jax", program.script, ...program.words, fault].join(" "),
        // The broken twins save as the sound one does, so only that one is killed inside its saves.
        async () => ({ ...(await jaxSweepOf(program, fault)), faults: fault === "none" ? undefined : "kill" }),
      ],
    ),
  );

const reportedCases = (which: (typeof BOTH)[number]): Case[] =>
  REPORTED.map(({ name, python, faults, sound }) => [
    `reported ${name}, ${which}`,
    async () => {
      let source = await readFile(fixture(`reported/${name}.py`), "utf8");
      for (const [from, to] of which === "sound" ? sound : []) source = source.replace(from, () => to);
      const options = await inFolderOfItsOwn(source, python === "jax" ? await toolPython("jax") : "python");
      return { ...options, faults: faults.every(({ part }) => part) ? "kill" : "kill-in-save" };
    },
  ]);

const pairedCases = (which: (typeof BOTH)[number]): Case[] => [
  ...TWINS.map(({ kind }): Case => [`faults ${kind}, ${which}`, () => twin(kind, which)]),
  ...SIGNAL_TWINS.map(({ kind }): Case => [`signals ${kind}, ${which}`, () => signalTwin(kind, which)]),
  ...PAIRS.map(
    (pair): Case => [
      `misleading ${pair.habit}, ${which}`,
      async () => ({ ...(await inFolderOfItsOwn(programOf(pair), "python", which)), ...pair.options }),
    ],
  ),
  ...REAL_HABITS.map((pair): Case => [`habits ${pair.name}, ${which}`, () => sweepOf(pair, which)]),
  ...reportedCases(which),
];

/** Sweeps each twin and framework fixture whose name matches, by default and with --exhaustive --cold. */
export default async function inference([pattern = ""]: string[]): Promise<void> {
  const { executable } = await preparePython(pythonPackages, toolCache);
  process.env.PATH = `${dirname(executable)}:${process.env.PATH}`;
  const cases: Case[] = [
    ...BOTH.flatMap(pairedCases),
    ...[{ fault: "none", needs: undefined }, ...LOST_STATE].map(
      ({ fault, needs }): Case => [`state ${fault}`, () => losing(fault, needs ?? "seeded")],
    ),
    ...frameworkCases(),
    ...libraryCases(),
    ...jaxCases(),
  ];
  const settings = { evidenceDir: scratchFolder("evidence") };
  const gist = (options: VerifyOptions) =>
    verify(options, { settings }).then(
      (report) => JSON.stringify(gistOf(report)),
      (error: Error) => error.name,
    );
  for (const [name, optionsOf] of cases.filter(([name]) => new RegExp(pattern).test(name))) {
    const options = await optionsOf();
    const inferred = await gist(options);
    const tried = await gist({ ...options, exhaustive: true, cold: true });
    conclude(`${name}: ${inferred}`, inferred !== tried && `With --exhaustive --cold: ${tried}`);
  }
}
