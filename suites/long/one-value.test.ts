// @module-tag long

import fc from "fast-check";
import { expect, test } from "spotcheck/vitest";
import { FORMS, spoiling, spoilings } from "../../fixtures/real-habits/one-value.ts";
import { FUZZ } from "../../fixtures/unit/fuzzing.ts";

const ROUNDS = [
  { forms: FORMS, numRuns: 1, tags: [] },
  { forms: FORMS.filter(({ form }) => form !== "torch"), numRuns: 12, tags: ["soak"] },
];

for (const { forms, numRuns, tags } of ROUNDS)
  test.for(forms)(
    `a restart that spoils one value in $form gets no pass, and one that spoils none does (${numRuns} drawn)`,
    { tags },
    async (form, { verify }) => {
      const property = fc.asyncProperty(spoilings(form), async (drawn) => {
        const [spoiled, whole] = await Promise.all([
          verify(spoiling(form, drawn)),
          verify(spoiling(form, { ...drawn, change: "none" })),
        ]);
        expect(spoiled.verdict, spoiled.summary).not.toBe("pass");
        expect(whole).toSurviveEveryCrash();
      });
      // Each form gets a seed of its own. Shrinking would cost two sweeps a try, and a bias would favour few keys.
      const seed = FUZZ.seed * FORMS.length + FORMS.indexOf(form);
      await fc.assert(property, { seed, numRuns, endOnFailure: true, unbiased: true });
    },
  );
