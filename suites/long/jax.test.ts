// @module-tag long

import { expect } from "spotcheck/vitest";
import { JAX_PROGRAMS, jaxSweepOf } from "../../fixtures/lost-state/jax-twins.ts";
import { test } from "../../fixtures/programs.ts";

for (const program of JAX_PROGRAMS) {
  const name = [program.script, ...program.words].join(" ");
  const tagged = (fault: string) => ({ tags: program.inCi?.includes(fault) ? [] : ["soak"] });

  test(`${name} passes by its live state`, tagged("none"), async ({ verify }) => {
    const report = await verify(await jaxSweepOf(program, "none"));
    expect(report).toSurviveEveryCrash();
    expect(report.summary).toContain("the live state");
  });

  for (const [fault, [part, key]] of Object.entries(program.faults)) {
    test(`${name} is found to have lost its ${fault}`, tagged(fault), async ({ verify }) => {
      const { findings } = await verify({ ...(await jaxSweepOf(program, fault)), maxPoints: 4 });
      expect(findings.map(({ state }) => state.map((each) => each.part))).toEqual([[part]]);
      expect(findings[0]?.state[0]?.keys.map((each) => each.includes(key))).not.toContain(false);
      if (!program.hidesItsState) expect(findings[0]?.likelyCause).toMatch(/never saved|saved but not loaded/);
    });
  }
}
