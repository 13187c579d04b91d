// @module-tag containers

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "spotcheck/vitest";
import { parse } from "yaml";
import { runBuildspec } from "../../fixtures/buildspec.ts";

test("the local stage's own commands pass, with jobs in the image", async ({ scratch }) => {
  await runBuildspec(parse(await readFile(join(import.meta.dirname, "../../codebuild/local.yml"), "utf8")), {
    REPORTS: scratch,
  });
  expect(await readFile(join(scratch, "local.xml"), "utf8")).toMatch(
    /<testsuites .*tests="1" failures="0"(?!.*<skipped)/s,
  );
});
