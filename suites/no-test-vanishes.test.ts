// A test that does not run must show as skipped. So it is always declared, with a tag, `runIf` or `skipIf`.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { globSync } from "tinyglobby";
import { expect, test } from "vitest";
import { CHECKOUT } from "../fixtures/checkout.ts";
import { conditionalDeclarationsIn } from "../fixtures/conditional-tests.ts";

const FILES = globSync("{harness,suites}/**/*.test.ts", { cwd: CHECKOUT });
const sourceOf = (path: string) => readFileSync(join(CHECKOUT, path), "utf8");

test("no test is declared under a condition", () => {
  expect(FILES).toContain("suites/no-test-vanishes.test.ts");
  const found = FILES.flatMap((path) => conditionalDeclarationsIn(sourceOf(path)).map((what) => `${path}: ${what}`));
  expect(found, "Use a tag, runIf, or tagAllBut of fixtures/tags.ts").toEqual([]);
});

test.for([
  ['if (all) test("a", body);', "IfStatement"],
  ['all && test("a", body);', "BinaryExpression"],
  ['describe.for(places)("%s", (place) => { if (!all) return; test("a", body); });', "IfStatement"],
  ['for (const each of cases) all ? test("a", body) : undefined;', "ConditionalExpression"],
  ['test.runIf(isLinux).for(cases.filter(isQuick))("%s", body);', "filter"],
  ['describe("a", () => test.each(all ? cases : [])("%s", body));', "a choice of tables"],
  ["for (const each of cases.slice(first)) test(each, body);", "slice"],
])("%s is noticed", ([source = "", what]) => {
  expect(conditionalDeclarationsIn(source)).toEqual([what]);
});

test("a skip, a tag and a branch inside a test are let pass", () => {
  const source = 'test.skipIf(few)("a", { tags: few ? [] : ["long"] }, () => { if (few) return; });';
  expect(conditionalDeclarationsIn(source)).toEqual([]);
});

test.for([
  ["long", "long"],
  ["containers", "containers"],
  ["manual", "examples"],
])("each file of suites/%s has the tag %s", ([folder, tag]) => {
  const files = FILES.filter((path) => path.startsWith(`suites/${folder}/`));
  expect(files).not.toEqual([]);
  // In two parts, or vitest would read it as this file's own.
  const pragma = ["// @module", `tag ${tag}\n`].join("-");
  expect(files.filter((path) => !sourceOf(path).startsWith(pragma))).toEqual([]);
});
