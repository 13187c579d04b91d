// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are shell expansions
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import fc from "fast-check";
import { expect } from "vitest";
import { stringify } from "yaml";
import { z } from "zod";
import { FUZZ, soupOf } from "../../fixtures/unit/fuzzing.ts";
import { loadDataFile } from "../base/data-file.ts";
import { InputError } from "../base/errors.ts";
import { scenarioSchema } from "../model/scenario.ts";
import { test } from "../vitest/fixtures.ts";
import { argvOf, parseCommand } from "./command-line.ts";
import { loadJobs } from "./load.ts";

test("any spec or scenario file is loaded, or refused by its name", async ({ scratch }) => {
  const path = join(scratch, "file.yml");
  const text = soupOf(
    ...[
      "jobs:\n  a:\n    command: x",
      "\n    env: ",
      "\n    requires: ",
      "\n    presets: ",
      "\n    verify: ",
      "quotas: ",
    ],
    ...[
      "\n",
      "  ",
      "- ",
      ": ",
      "? ",
      "[",
      "]",
      "{",
      "}",
      ",",
      "&a ",
      "*a",
      "<<",
      "!!set ",
      "'",
      "|",
      "1",
      "~",
      "__proto__",
    ],
  );
  const property = fc.asyncProperty(text, async (content) => {
    await writeFile(path, content);
    for (const load of [() => loadJobs([path]), async () => loadDataFile(path, scenarioSchema)]) {
      await load().catch((error) => {
        expect(error).toBeInstanceOf(InputError);
        expect(error.message).toContain("file.yml");
      });
    }
  });
  await fc.assert(property, FUZZ);
});

test("any data comes back from YAML and from JSON, in each encoding", async ({ scratch }) => {
  const data = fc
    .array(fc.jsonValue({ maxDepth: 4 }))
    .map((values) => JSON.parse(JSON.stringify(values).replaceAll('"<<"', '"no merge"')));
  const format = fc.constantFrom<(value: unknown) => string>(stringify, JSON.stringify);
  const property = fc.asyncProperty(
    data,
    format,
    fc.constantFrom("utf8", "utf16le"),
    async (value, write, encoding) => {
      await writeFile(join(scratch, "data"), `\ufeff\n${write(value)}`.replaceAll("\n", "\r\n"), encoding);
      expect(JSON.stringify(loadDataFile(join(scratch, "data"), z.unknown()))).toBe(JSON.stringify(value));
    },
  );
  await fc.assert(property, FUZZ);
});

test("in any command, a variable's value changes neither the words nor the script", () => {
  const text = soupOf(
    "a",
    " ",
    " ",
    "$A",
    "${A}",
    "${A:-",
    "$",
    "}",
    "'",
    '"',
    "\\",
    "\n",
    "#",
    ";",
    "{checkpoint_dir}",
  );
  const value = "' \"; $(false)\n*";
  const property = fc.property(text, (source) => {
    let line: ReturnType<typeof parseCommand>;
    try {
      line = parseCommand(source);
    } catch (error) {
      return void expect(String(error)).toMatch(/^SyntaxError: a . is never closed/);
    }
    expect(argvOf(line, { A: value })).toEqual(
      argvOf(line, { A: "<value>" }).map((word) => word.replaceAll("<value>", () => value)),
    );
  });
  fc.assert(property, FUZZ);
});
