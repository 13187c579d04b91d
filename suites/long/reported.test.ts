// @module-tag long

import { expect } from "spotcheck/vitest";
import { causesIn, fixture, linesIn, test } from "../../fixtures/causes/rounds.ts";
import { type Pair, REPORTED } from "../../fixtures/reported/pairs.ts";
import { toolPython } from "../../scripts/tools.ts";

const WORDS: Record<Pair["faults"][number]["cause"], RegExp> = {
  "never saved": /never saved/,
  "saved at another moment": /saved at another moment/,
  "not loaded": /saved but not loaded/,
  overwritten: /then (overwritten|reseeded)/,
  rounded: /rounded/,
  "another place": /into another place/,
  torn: /before it is whole/,
  "two saves": /of the one before/,
  "older save read": /not the newer|reads an older save/,
  "save deleted": /deleted before/,
  position: /position/,
};

/** These have fixes that no other test applies. The rest only add inputs, and each starts its framework five times. */
const IN_CI = ["soft_q_agent", "sensor_classifier", "token_stream", "draft_head"];

for (const { name, python, faults, sound } of REPORTED) {
  const tags = python === "numpy" || IN_CI.includes(name) ? [] : ["soak"];
  test(`${name} gets its causes and lines, and passes once it is fixed`, { tags }, async ({ project }) => {
    const launcher = [python === "jax" ? await toolPython("jax") : "python"];
    const program = await project(fixture(`reported/${name}.py`), launcher);
    const options = { faults: faults.every(({ part }) => part) ? "kill" : "kill-in-save" };
    const { findings } = await program.sweep(options);

    const causes = causesIn(findings);
    expect(causes.filter((cause) => !faults.some((fault) => WORDS[fault.cause].test(cause)))).toEqual([]);
    for (const { cause, lines } of faults) {
      expect(causes).toContainEqual(expect.stringMatching(WORDS[cause]));
      expect(linesIn(findings).filter((text) => lines.some((line) => text.includes(line)))).not.toEqual([]);
    }

    const isSpelledOut = findings.some(({ fix }) => /^(before|after|in|move) lines? /.test(fix ?? ""));
    if (isSpelledOut) program.apply(findings);
    else for (const [from, to] of sound) program.replace(from, to);
    expect(await program.sweep(options)).toSurviveEveryCrash();
  });
}
