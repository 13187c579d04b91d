// @module-tag long

import { expect, test } from "spotcheck/vitest";
import { REAL_HABITS, sweepOf, wrongAbout } from "../../fixtures/real-habits/pairs.ts";
import { tagAllBut } from "../../fixtures/tags.ts";

for (const { cases, tags } of tagAllBut(REAL_HABITS, ({ isLeftToSoaks }) => !isLeftToSoaks, "soak"))
  test.for(cases.map((pair) => [pair.name, pair] as const))("twins: %s", { tags }, async ([, pair], { verify }) => {
    const sweep = async (twin: "sound" | "broken") => wrongAbout(pair, twin, await verify(await sweepOf(pair, twin)));
    const wrong = await Promise.all([sweep("sound"), sweep("broken")]);
    expect(wrong.filter(Boolean).join("\n\n")).toBe("");
  });
