// @module-tag long

import { execa } from "execa";
import { InputError } from "spotcheck";
import { expect, test } from "spotcheck/vitest";
import { TWINS, twin } from "../../fixtures/resume-faults/twins.ts";

test.for(TWINS)("the sound twin of $kind is not accused", async ({ kind }, { verify }) => {
  expect(await verify(twin(kind, "sound"))).toSurviveEveryCrash();
});

test.for(TWINS)("the broken twin of $kind gets: $outcome", async ({ kind, outcome }, { verify }) => {
  const sweeping = verify(twin(kind, "broken"));
  if (outcome === "bad input") return expect(sweeping).rejects.toThrow(InputError);
  const { verdict, findings } = await sweeping;
  expect(verdict === "fail" ? findings.map(({ id }) => id) : [verdict]).toEqual([outcome]);

  for (const finding of findings) {
    const replayed = await execa(finding.replay, { shell: true, cwd: "/", reject: false, all: true });
    expect(replayed).toMatchObject({ exitCode: 1, all: expect.stringContaining(`FAIL ${finding.kind}: `) });
  }
});
