import { readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { glob } from "tinyglobby";
import {
  type BrokenTwin,
  HABITS,
  LOST_STATE,
  NO_OPTAX_STATE,
  NO_OPTIMIZER,
  NO_SHARDED_OPTIMIZER,
  ONE_RANDOM_STATE,
  wrongAbout,
} from "../fixtures/lost-state/twins.ts";
import { pythonPackages } from "../fixtures/python-packages.ts";
import { verify } from "../harness/api/verify.ts";
import { shippedFile } from "../harness/base/package-files.ts";
import { preparePython } from "../harness/hosts/python.ts";
import { scratchFolder } from "../harness/hosts/reaper.ts";
import { SaveReader } from "../harness/hosts/save-reader.ts";
import { toolCache, toolPython } from "../scripts/tools.ts";
import { conclude } from "./results.ts";

interface Case {
  name: string;
  /** What went wrong, if anything. */
  run(): Promise<string | false | undefined>;
}

interface Program {
  script: string;
  python(): Promise<string>;
  launcher?: string[];
  /** For the sweep of its broken twin, where a whole one takes minutes. */
  maxPoints?: number;
}

const torchPython = async () => (await preparePython(pythonPackages, toolCache)).executable;
const jaxPython = () => toolPython("jax");
const fixture = (name: string) => join(import.meta.dirname, "../fixtures/lost-state", name);

const ANY_PART: Program = { script: "any_part.py", python: torchPython };
const forked = { python: torchPython, launcher: ["python", fixture("fork_ranks.py")] };
const TWO_RANKS: Program = { script: "two_ranks.py", ...forked };
const UNDER_TORCHRUN: Program = {
  ...TWO_RANKS,
  launcher: ["torchrun", "--standalone", "--nproc-per-node=2"],
  maxPoints: 2,
};
const SHARDED: Program = { script: "sharded.py", ...forked, maxPoints: 6 };
const OPTAX: Program = { script: "jax_loop.py", python: jaxPython, maxPoints: 6 };

const inEachHabit = (caseOf: (habit: string) => Case) => HABITS.map(caseOf);

const PARTS: Record<string, (rounds: number) => Case[]> = {
  faults: () => [
    ...LOST_STATE.flatMap((twin) => inEachHabit((habit) => broken(ANY_PART, twin, habit))),
    ...inEachHabit((habit) => broken(ANY_PART, NO_OPTIMIZER, "noisy", habit)),
  ],
  ranks: () => [
    ...inEachHabit((habit) => broken(TWO_RANKS, ONE_RANDOM_STATE, habit)),
    ...inEachHabit((habit) => sound(TWO_RANKS, habit)),
  ],
  torchrun: () => [broken(UNDER_TORCHRUN, ONE_RANDOM_STATE), sound(UNDER_TORCHRUN)],
  jax: () => [
    ...inEachHabit((habit) => broken(OPTAX, NO_OPTAX_STATE, "orbax", habit)),
    ...inEachHabit((habit) => sound(OPTAX, "orbax", habit)),
  ],
  fsdp: () => [unchanged(SHARDED), sound(SHARDED), broken(SHARDED, NO_SHARDED_OPTIMIZER)],
  compile: () => [
    unchanged(ANY_PART, "compiled"),
    unchanged({ script: "compiled_step.py", python: torchPython }),
    sound(ANY_PART, "compiled"),
    broken(ANY_PART, NO_OPTIMIZER, "compiled"),
  ],
  formats: () => [
    readable("keras", jaxPython, ["model.keras", "model.weights.h5"]),
    readable("orbax", jaxPython, ["zarr2/manifest.ocdbt", "zarr3/manifest.ocdbt", "bfloat/manifest.ocdbt"]),
    readable("lightgbm", torchPython, ["model.txt"]),
  ],
  sound: (rounds) =>
    Array.from({ length: rounds }, (_, round) => {
      const habit = HABITS[round % HABITS.length] as string;
      const cases = [
        sound(ANY_PART, habit),
        sound(ANY_PART, "noisy", habit),
        sound(ANY_PART, "background", habit),
        sound(TWO_RANKS, habit),
      ];
      return cases.map((each) => ({ ...each, name: `${each.name}, round ${round + 1}` }));
    }).flat(),
};

/** Each word is a part to run, the number of rounds for `sound`, or a pattern that a case's name must match. */
export default async function state(words: string[]): Promise<void> {
  const rounds = words.find((word) => /^\d+$/.test(word)) ?? "20";
  const chosen = words.filter((word) => word in PARTS);
  const patterns = words.filter((word) => word !== rounds && !chosen.includes(word));
  const cases = (chosen.length > 0 ? chosen : Object.keys(PARTS))
    .flatMap((part) => PARTS[part]?.(Number(rounds)) ?? [])
    .filter(({ name }) => patterns.every((pattern) => new RegExp(pattern).test(name)));
  if (cases.length === 0) throw new Error(`No case matches. The parts are ${Object.keys(PARTS).join(", ")}.`);
  for (const { name, run } of cases) conclude(name, await run().catch(String));
}

async function environmentOf({ python }: Program) {
  return { PATH: `${dirname(await python())}:${process.env.PATH}`, OMP_NUM_THREADS: "1" };
}

const commandOf = ({ launcher = ["python"], script }: Program, ...words: string[]) => [
  ...launcher,
  fixture(script),
  ...words,
];

async function sweep(program: Program, fault: string, habits: string[]) {
  const command = commandOf(program, "{checkpoint_dir}", fault, ...habits);
  const settings = { evidenceDir: scratchFolder("evidence") };
  const maxPoints = fault === "none" ? undefined : program.maxPoints;
  return verify({ command, maxPoints, env: await environmentOf(program) }, { settings });
}

function broken(program: Program, twin: BrokenTwin, ...habits: string[]): Case {
  return {
    name: [program.script, twin.fault, ...habits].join(", "),
    run: async () => wrongAbout(twin, await sweep(program, twin.fault, habits.concat(twin.needs ?? []))),
  };
}

function sound(program: Program, ...habits: string[]): Case {
  return {
    name: [program.script, "sound", ...habits].join(", "),
    async run() {
      const { verdict, summary, findings } = await sweep(program, "none", habits);
      return verdict !== "pass" && [summary, ...findings.map(({ evidence }) => evidence)].join("\n");
    },
  };
}

/** The probe follows the program, which prints and saves the same numbers as without it. */
function unchanged(program: Program, ...habits: string[]): Case {
  const outcomeWith = async (extra: Record<string, string>) => {
    const folder = scratchFolder("saves");
    const [executable = "", ...words] = commandOf(program, folder, "none", ...habits);
    const { stdout } = await execa(executable, words, { env: { ...(await environmentOf(program)), ...extra } });
    const files = (await glob("**/*.{pt,distcp}", { cwd: folder, absolute: true })).sort();
    return JSON.stringify([stdout, await new SaveReader(await program.python(), process.env).read(files)]);
  };
  return {
    name: [program.script, "unchanged by the probe", ...habits].join(", "),
    async run() {
      const file = join(scratchFolder("probe"), "probe.jsonl");
      const probed = await outcomeWith({ PYTHONPATH: shippedFile("python/site"), SPOTCHECK_PROBE_FILE: file });
      const followed = await readFile(file, "utf8");
      if (followed.includes('"failure"') || !followed.includes('"step": 8')) return followed.slice(-300);
      return probed !== (await outcomeWith({})) && "Its numbers differ.";
    },
  };
}

/** Two saves of one model read alike, and a change to one number of 5,000 shows. */
function readable(library: string, python: Program["python"], names: string[]): Case {
  return {
    name: `files of ${library}`,
    async run() {
      const folder = scratchFolder("saves");
      await execa(await python(), [fixture("write_library_formats.py"), folder, library]);
      for (const name of names) {
        const files = ["first", "again", "changed"].map((each) => join(folder, each, name));
        const summaries = await new SaveReader(await python(), process.env).read(files);
        const [first, again, changed] = summaries.map((summary) => JSON.stringify(summary));
        const hasKeys = summaries.every(({ values }) =>
          values.some(({ kind }) => kind === "tensor" || kind === "float"),
        );
        if (!hasKeys || first !== again || first === changed) return [name, first, again, changed].join("\n");
      }
      return undefined;
    },
  };
}
