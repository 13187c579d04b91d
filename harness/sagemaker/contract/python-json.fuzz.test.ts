import { execa } from "execa";
import fc from "fast-check";
import { expect } from "vitest";
import { FUZZ, soupOf } from "../../../fixtures/unit/fuzzing.ts";
import { test } from "../../vitest/fixtures.ts";
import { dumps, loads } from "./python-json.ts";

const ASK_PYTHON = `
import json, sys
def answer(text):
    try: return json.dumps(json.loads(text), sort_keys=True, separators=(",", ":"))
    except ValueError: return None
print(json.dumps([answer(text) for text in json.load(sys.stdin.buffer)]))`;

function answer(text: string): string | null {
  try {
    return dumps(loads(text));
  } catch (error) {
    if (error instanceof SyntaxError) return null;
    throw error;
  }
}

test("any text is read and written as Python does, or refused where Python refuses it", async ({ machine }) => {
  const soup = soupOf(
    "[",
    "]",
    "{",
    "}",
    ",",
    ":",
    '"',
    '"a"',
    "\\",
    "\\u00e9",
    "-",
    "0",
    "12",
    ".",
    "e",
    "NaN",
    "null",
    " ",
    "\n",
  );
  const spliced = fc
    .tuple(fc.json(), fc.nat(20), soup)
    .map(([json, at, more]) => json.slice(0, at) + more.slice(0, 2) + json.slice(at));
  const texts = fc.sample(
    fc.oneof(
      fc.json({ stringUnit: "binary" }),
      spliced,
      soup.map((text) => text.slice(0, 6)),
    ),
    FUZZ,
  );
  const { stdout } = await execa(machine.python, ["-c", ASK_PYTHON], { input: JSON.stringify(texts) });
  const real = JSON.parse(stdout);
  expect(texts.filter((text, index) => answer(text) !== real[index])).toEqual([]);
});
