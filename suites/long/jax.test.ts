// @module-tag long

import { join } from "node:path";
import type { VerifyOptions } from "spotcheck";
import { expect } from "spotcheck/vitest";
import { CHECKOUT } from "../../fixtures/checkout.ts";
import { test } from "../../fixtures/programs.ts";
import { toolPython } from "../../scripts/tools.ts";

interface Program {
  script: string;
  words: string[];
  /** The part that the finding of each fault must name, and what each of its keys must have in it. */
  faults: Record<string, [part: string, key: string]>;
  /** CI sweeps these. `fixes.test.ts` has a lost key and a pass, under Orbax. */
  inCi?: string[];
  /** No variable of the program holds it while it trains, so the part is named and no cause is. */
  hidesItsState?: boolean;
}

const OF_LOOP: Program["faults"] = {
  optimizer: ["optimizer", "opt_state"],
  key: ["random", "key"],
  average: ["weights", "ema_params"],
};
const OF_LINEN: Program["faults"] = { optimizer: ["optimizer", "state.opt_state"] };

const PROGRAMS: Program[] = [
  { script: "lost-state/jax_loop.py", words: ["orbax"], faults: OF_LOOP },
  { script: "lost-state/jax_loop.py", words: ["pickle"], faults: OF_LOOP, inCi: ["optimizer", "average"] },
  {
    script: "lost-state/jax_loop.py",
    words: ["pickle", "eager"],
    faults: OF_LOOP,
  },
  { script: "lost-state/flax_linen.py", words: [], faults: OF_LINEN },
  { script: "lost-state/flax_linen.py", words: ["pmap"], faults: OF_LINEN },
  {
    script: "real-habits/async_orbax.py",
    words: [],
    faults: { optimizer: ["optimizer", "optimizer.opt_state"] },
  },
  {
    script: "lost-state/keras_on_jax.py",
    hidesItsState: true,
    words: [],
    faults: { optimizer: ["optimizer", "model.optimizer"] },
  },
];

async function optionsFor({ script, words }: Program, fault: string): Promise<VerifyOptions> {
  const devices = words.includes("pmap") ? 2 : 1;
  return {
    command: [await toolPython("jax"), join(CHECKOUT, "fixtures", script), "{checkpoint_dir}", fault, ...words],
    env: { KERAS_BACKEND: "jax", XLA_FLAGS: `--xla_force_host_platform_device_count=${devices}` },
  };
}

for (const program of PROGRAMS) {
  const name = [program.script, ...program.words].join(" ");
  const tagged = (fault: string) => ({ tags: program.inCi?.includes(fault) ? [] : ["soak"] });

  test(`${name} passes by its live state`, tagged("none"), async ({ verify }) => {
    const report = await verify(await optionsFor(program, "none"));
    expect(report).toSurviveEveryCrash();
    expect(report.summary).toContain("the live state");
  });

  for (const [fault, [part, key]] of Object.entries(program.faults)) {
    test(`${name} is found to have lost its ${fault}`, tagged(fault), async ({ verify }) => {
      const { findings } = await verify({ ...(await optionsFor(program, fault)), maxPoints: 4 });
      expect(findings.map(({ state }) => state.map((each) => each.part))).toEqual([[part]]);
      expect(findings[0]?.state[0]?.keys.map((each) => each.includes(key))).not.toContain(false);
      if (!program.hidesItsState) expect(findings[0]?.likelyCause).toMatch(/never saved|saved but not loaded/);
    });
  }
}
